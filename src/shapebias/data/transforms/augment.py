"""The paper's augmentation: flip, colour jitter, then one uniform choice of geometry.

torchvision's random transforms share one global generator, which would tie an image's
augmentation to the order of loading. Here each image brings its own.
"""

import math
from functools import cache
from random import Random
from typing import NamedTuple

from PIL import Image
from torch import Tensor

from shapebias.data.io.images import decode
from shapebias.data.transforms.colour import NO_JITTER, SAMPLE_SIDE, Jitter, recolour
from shapebias.data.transforms.tensors import OVERSAMPLING, pixels_of, squash
from shapebias.spec.constants import STYLIZED_MIN_CROP
from shapebias.spec.registry.regimes import STYLIZED
from shapebias.spec.specs import AugmentationSpec

ASPECTS = (3 / 4, 4 / 3)
LOG_ASPECTS = tuple(map(math.log, ASPECTS))
WHOLE, RESIZED_CROP, PLAIN_CROP, ROTATION = "whole", "resized crop", "plain crop", "rotation"

Box = tuple[int, int, int, int]  # left, top, right, bottom


class Choices(NamedTuple):
    shape: tuple[int, int]  # width and height at native resolution
    flip: bool
    jitter: Jitter
    geometry: str
    box: Box  # after the flip and the rotation
    angle: float = 0.0


class Cut(NamedTuple):
    """An image whose geometry is done, and whose jitter is still to be applied."""

    pixels: Tensor
    sample: Tensor
    jitter: Jitter


def choose(
    shape: tuple[int, int], domain: str, recipe: AugmentationSpec, size: int, draw: Random
) -> Choices:
    flip, sample = draw.random() < 0.5, domain != STYLIZED
    jitter = Jitter.draw(recipe.color_jitter, draw) if recipe.color_jitter else NO_JITTER
    geometry = draw.choice(
        _geometries(sample and recipe.plain_crop, sample and recipe.rotation > 0)
    )
    if geometry == WHOLE:
        return Choices(shape, flip, jitter, geometry, (0, 0, *shape))
    if geometry == RESIZED_CROP:
        least = recipe.min_crop if sample else STYLIZED_MIN_CROP
        return Choices(shape, flip, jitter, geometry, crop_box(*shape, least, draw))
    if geometry == PLAIN_CROP:
        spare_x, spare_y = shape[0] - size, shape[1] - size  # below zero where it needs padding
        left = draw.randrange(abs(spare_x) + 1) + min(0, spare_x)
        top = draw.randrange(abs(spare_y) + 1) + min(0, spare_y)
        return Choices(shape, flip, jitter, geometry, (left, top, left + size, top + size))
    left, top = (round((side - size) / 2) for side in shape)
    angle = draw.uniform(-recipe.rotation, recipe.rotation)
    return Choices(shape, flip, jitter, geometry, (left, top, left + size, top + size), angle)


@cache
def _geometries(plain_crop: bool, rotation: bool) -> list[str]:
    return [WHOLE, RESIZED_CROP, *[PLAIN_CROP] * plain_crop, *[ROTATION] * rotation]


def crop_box(width: int, height: int, least: float, draw: Random) -> Box:
    """A box drawn as torchvision's RandomResizedCrop draws it."""
    for _ in range(10):
        area = width * height * draw.uniform(least, 1)
        aspect = math.exp(draw.uniform(*LOG_ASPECTS))
        w, h = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
        if 0 < w <= width and 0 < h <= height:
            left, top = draw.randrange(width - w + 1), draw.randrange(height - h + 1)
            return left, top, left + w, top + h
    w, h = min(width, round(height * ASPECTS[1])), min(height, round(width / ASPECTS[0]))
    left, top = (width - w) // 2, (height - h) // 2
    return left, top, left + w, top + h


def cut(data: bytes, choices: Choices, size: int) -> Cut:
    left, top, right, bottom = choices.box
    native, shorter = choices.geometry in (PLAIN_CROP, ROTATION), min(choices.shape)
    needed = math.ceil(OVERSAMPLING * size * shorter / min(right - left, bottom - top))
    image, jitter = decode(data, at_least=None if native else needed), choices.jitter
    if choices.flip:
        image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    sample = pixels_of(image.resize((SAMPLE_SIDE, SAMPLE_SIDE), Image.Resampling.NEAREST))
    reach = size * (math.sqrt(2) if choices.angle else 1)
    if native and shorter < reach and jitter != NO_JITTER:  # the padding must stay black
        coloured = recolour(pixels_of(image)[None], sample[None], [jitter])[0]
        image, jitter = Image.fromarray(coloured.permute(1, 2, 0).numpy()), NO_JITTER
    if choices.angle:
        image = image.rotate(choices.angle)
    if choices.geometry != WHOLE:
        scale = image.width / choices.shape[0]
        image = image.crop((scale * left, scale * top, scale * right, scale * bottom))
    return Cut(squash(image, size), sample, jitter)
