"""This module imports OpenCV and turns its thread pool off.

Callers run their own threads, whose number matches the cores that the job was given.
"""

import cv2

__all__ = ["cv2"]

cv2.setNumThreads(0)
