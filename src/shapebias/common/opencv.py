"""OpenCV without its thread pool, since callers run a thread for each core of their job."""

import cv2

__all__ = ["cv2"]

cv2.setNumThreads(0)
