"""Edits of one square picture: those that suppress a cue, and common corruptions.

Lengths are shares of the picture's side, so that a strength means the same at every size.
"""

import io
import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageEnhance, ImageFilter

from shapebias.evaluation.probes.stimuli import CLEAN

GUIDED_PASSES = 4
EDGE = 25  # colours that differ by more, in levels summed over the channels, hardly mix

Edit = Callable[[Image.Image, Generator], Image.Image]


def shuffle_patches(grid: int, image: Image.Image, random: Generator) -> Image.Image:
    side = image.width // grid
    edges = list(pairwise(range(0, side * grid + 1, side)))
    boxes = [(left, top, right, bottom) for top, bottom in edges for left, right in edges]
    order = random.permutation(len(boxes))
    shuffled = image.copy()
    for source, target in zip(order, np.roll(order, 1), strict=True):  # no patch stays in place
        shuffled.paste(image.crop(boxes[source]), boxes[target])
    return shuffled


def smooth(percent: int, image: Image.Image, _: Generator) -> Image.Image:
    """The rolling guidance filter (Zhang et al., 2014): blur, then bring back the large edges.

    A median or a bilateral filter would keep stripes, and any other texture with strong contrast.
    So does OpenCV's own `rollingGuidanceFilter`, which leaves out the blur.
    """
    from shapebias.common.opencv import cv2  # no other probe needs it

    pixels, sigma = np.asarray(image), image.width * percent / 100
    window = 2 * math.ceil(2 * sigma) + 1
    guide = cv2.GaussianBlur(pixels, (0, 0), sigma)
    for _pass in range(GUIDED_PASSES):
        guide = cv2.ximgproc.jointBilateralFilter(guide, pixels, window, EDGE, sigma)
    return Image.fromarray(guide)


def desaturate(percent: int, image: Image.Image, _: Generator) -> Image.Image:
    return ImageEnhance.Color(image).enhance(1 - percent / 100)


def noise(std: float, image: Image.Image, random: Generator) -> Image.Image:
    noisy = np.asarray(image) + random.normal(0, 255 * std, (image.height, image.width, 3))
    return Image.fromarray(noisy.clip(0, 255).round().astype(np.uint8))


def blur(share: float, image: Image.Image, _: Generator) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(share * image.width))


def contrast(factor: float, image: Image.Image, _: Generator) -> Image.Image:
    return ImageEnhance.Contrast(image).enhance(factor)


def pixelate(share: float, image: Image.Image, _: Generator) -> Image.Image:
    side = round(share * image.width)
    small = image.resize((side, side), Image.Resampling.BOX)
    return small.resize(image.size, Image.Resampling.NEAREST)


def jpeg(quality: float, image: Image.Image, _: Generator) -> Image.Image:
    data = io.BytesIO()
    image.save(data, "jpeg", quality=int(quality))
    return Image.open(data)


SUPPRESSIONS: dict[str, Edit] = {
    CLEAN: lambda image, _: image,
    **{f"patch shuffle {n}x{n}": partial(shuffle_patches, n) for n in (2, 4, 8)},
    **{f"smoothing {n}%": partial(smooth, n) for n in (1, 2, 4)},
    **{f"greyscale {n}%": partial(desaturate, n) for n in (50, 75, 100)},
}
CORRUPTIONS: dict[str, Edit] = {
    f"{edit.__name__} {severity}": partial(edit, strength)
    for edit, strengths in (
        (noise, (0.04, 0.08, 0.12, 0.18, 0.26)),
        (blur, (0.005, 0.01, 0.015, 0.02, 0.03)),
        (contrast, (0.5, 0.35, 0.2, 0.1, 0.05)),
        (pixelate, (0.7, 0.55, 0.4, 0.3, 0.2)),
        (jpeg, (40, 25, 15, 10, 5)),
    )
    for severity, strength in enumerate(strengths, start=1)
}
