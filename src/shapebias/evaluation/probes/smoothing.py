"""This module holds the filter with which probes remove texture and keep outlines sharp."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray


def smooth(pixels: NDArray[Any], sigma: float, passes: int, edge: float) -> NDArray[Any]:
    """Apply the rolling guidance filter (Zhang et al., 2014): blur, then restore the large edges.

    Detail finer than `sigma` pixels is removed. Colours that differ by more than `edge` levels,
    summed over the channels, hardly mix. A median or bilateral filter would keep stripes and other
    strong textures, and so does OpenCV's own `rollingGuidanceFilter`, which leaves out the blur.
    """
    from shapebias.common.opencv import cv2  # The report imports the probes, and needs no OpenCV.

    guide, window = cv2.GaussianBlur(pixels, (0, 0), sigma), 2 * math.ceil(2 * sigma) + 1
    for _ in range(passes):
        guide = cv2.ximgproc.jointBilateralFilter(guide, pixels, window, edge, sigma)
    return np.asarray(guide)
