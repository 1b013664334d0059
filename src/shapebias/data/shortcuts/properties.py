"""Simple properties of an image, such as its sharpness and its border, which need no network."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shapebias.data.io.images import FORMATS, decode

SIDE = 224  # Images are measured at a model's usual input size.
# These are shares of the side. The edge is a thinner border, which shows a narrow frame.
BORDER, EDGE, CENTRE = 0.07, 0.004, 0.43
PERCENTILES = (10, 50, 90)
LEVELS = 3  # Detail is measured at this many scales, each twice as coarse as the last.

Properties = dict[str, NDArray[np.float64]]  # Each property is a short vector of numbers.


def of_file(data: bytes) -> Properties:
    header = Image.open(io.BytesIO(data), formats=FORMATS)
    width, height = header.size
    # The larger the entries of a JPEG's quantisation table, the lower its quality.
    table = getattr(header, "quantization", {}).get(0)
    image = decode(data, at_least=2 * SIDE)
    # Resizing can hide a slight blur, so the sharpness of the unscaled centre counts too.
    half = min(SIDE, *image.size) // 2
    left, top = image.width // 2 - half, image.height // 2 - half
    unscaled = _detail(image.crop((left, top, left + 2 * max(1, half), top + 2 * max(1, half))))
    own = of_pixels(image)
    return own | {
        "sharpness": np.r_[own["sharpness"], unscaled[0] - unscaled[1]],
        "size": np.log([width * height]),
        "aspect_ratio": np.round(20 * np.log([width / height])),
        "format": np.array([header.format == name for name in FORMATS], float),
        "quality": np.log([np.mean(table) if table else np.nan]),
    }


def encoding_of(data: bytes) -> str:
    header = Image.open(io.BytesIO(data), formats=FORMATS)
    if table := getattr(header, "quantization", {}).get(0):
        return f"{header.format}, mean quantisation step {np.mean(table):.0f}"
    return str(header.format)


def of_pixels(image: Image.Image) -> Properties:
    image = image.resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    pixels, depth = np.asarray(image), depth_from_border(SIDE)
    detail = _detail(image)
    return {
        "border": _percentiles(pixels[depth < BORDER]),
        "edge": _percentiles(pixels[depth < EDGE]),
        "centre": _percentiles(pixels[depth > (1 - CENTRE) / 2]),
        "brightness": np.array([pixels.mean()]),
        "sharpness": -np.diff(detail[:3]),
    }


def depth_from_border(side: int) -> NDArray[np.float64]:
    """Return each pixel's distance from the border of a square, as a fraction of its width."""
    along = np.minimum(np.arange(side), np.arange(side)[::-1]) / side
    return np.minimum.outer(along, along)


def _percentiles(pixels: NDArray[Any]) -> NDArray[np.float64]:
    return np.percentile(pixels, PERCENTILES, axis=0).ravel()


def _detail(image: Image.Image) -> NDArray[np.float64]:
    """Return the log of the mean magnitude at each level of a Laplacian pyramid, finest first."""
    grey, strengths = image.convert("L").convert("F"), []
    for _ in range(LEVELS):
        smaller = grey.reduce(2)
        blurred = smaller.resize(grey.size, Image.Resampling.BICUBIC)
        strengths.append(np.abs(np.asarray(grey) - np.asarray(blurred)).mean())
        grey = smaller
    return np.log(np.array(strengths, float) + 0.01)
