"""Each cue of a square picture alone.

No network takes part, so the pictures favour no architecture. Lengths are shares of the side.
The split into a smoothed picture and shuffled Voronoi cells follows Heinert et al. (2025).
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shapebias.common.opencv import cv2
from shapebias.evaluation.probes.smoothing import smooth

SMOOTHING = 0.025  # what is coarser counts as shape; at 0.015 a giraffe would keep its patches
DETAIL = 0.015  # what is finer counts as detail
SMOOTHING_OF_PATTERNS = 0.04
PATTERN_WAVES, PATTERN_SHARE, SLOWEST_PATTERN = 20, 0.25, 7  # the last in cycles a side
EDGE = 10  # Smoothing hardly mixes grey levels that differ by more than this.
CELLS = 48
CELL_REACH = 0.25  # cells are cut from this near the centre, where the object most often is

Pixels = NDArray[Any]


def shape_alone(picture: Image.Image) -> Image.Image:
    """Grey, with outlines kept sharp and the texture between them smoothed away."""
    grey = np.asarray(picture.convert("L"))
    smoothed = smooth(grey, SMOOTHING * len(grey), passes=4, edge=EDGE)
    if _is_mostly_pattern(smoothed):  # as bold stripes are, which outlast the finer smoothing
        smoothed = smooth(grey, SMOOTHING_OF_PATTERNS * len(grey), passes=3, edge=EDGE)
    return Image.fromarray(smoothed).convert("RGB")


def texture_alone(picture: Image.Image, seed: int) -> Image.Image:
    """Grey, as a mosaic of small cells that are each cut from another place."""
    return Image.fromarray(_mosaic(np.asarray(picture.convert("L")), seed)).convert("RGB")


def regular_pattern(picture: Image.Image, seed: int) -> Image.Image:
    """The fine detail of the cells of `texture_alone`, around middle grey, if it is as regular as
    stripes. Otherwise middle grey alone, since the cells would bring parts such as eyes.
    """
    grey = np.asarray(picture.convert("L"), np.float32)
    if not _is_mostly_pattern(grey):
        return Image.new("RGB", picture.size, (128, 128, 128))
    detail = grey - cv2.GaussianBlur(grey, (0, 0), DETAIL * len(grey))
    cells = _mosaic((128 + detail).clip(0, 255).round().astype(np.uint8), seed)
    return Image.fromarray(cells).convert("RGB")


def colour_alone(picture: Image.Image, seed: int) -> Image.Image:
    """The same pixels in a random order."""
    pixels = np.asarray(picture)
    shuffled = np.random.default_rng(seed).permutation(pixels.reshape(-1, 3))
    return Image.fromarray(shuffled.reshape(pixels.shape))


def _is_mostly_pattern(grey: Pixels) -> bool:
    """Whether a few fast waves hold much of the power of the picture's gradient."""
    side = len(grey)
    cycles = side * np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side))
    window = np.outer(*[np.hanning(side)] * 2)  # or the borders would pass for waves
    power = np.abs(np.fft.rfft2((grey.astype(np.float32) - grey.mean()) * window) * cycles) ** 2
    strongest = np.sort(power[cycles >= SLOWEST_PATTERN])[-PATTERN_WAVES:]
    return bool(strongest.sum() > PATTERN_SHARE * power.sum())


def _mosaic(pixels: Pixels, seed: int) -> Pixels:
    side, random = len(pixels), np.random.default_rng(seed)
    centres = random.uniform(0, side, (CELLS, 2)).astype(np.float32)
    sources = side * random.uniform(0.5 - CELL_REACH, 0.5 + CELL_REACH, (CELLS, 2))
    across = np.arange(side, dtype=np.float32)
    down, right = ((across[:, None] - centres[:, axis]) ** 2 for axis in (0, 1))
    shifts = (sources - centres).round().astype(np.float32)[(down[:, None] + right).argmin(axis=2)]
    columns, rows = across + shifts[..., 1], across[:, None] + shifts[..., 0]
    return np.asarray(
        cv2.remap(pixels, columns, rows, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REFLECT)
    )
