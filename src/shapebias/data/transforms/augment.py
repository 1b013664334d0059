"""The paper's training augmentation: a flip, colour jitter, and a crop or rotation.

One of up to four geometries is drawn with equal probability: the uncropped image, a resized crop,
and if enabled a crop at the original resolution or a rotation. Each image has its own random
generator, as torchvision's global one would make the result depend on loading order.
"""

import math
from random import Random
from typing import NamedTuple

from PIL import Image
from torch import Tensor

from shapebias.data.io.images import decode
from shapebias.data.transforms.colour import NO_JITTER, THUMBNAIL_SIDE, Jitter, recolour
from shapebias.data.transforms.tensors import OVERSAMPLING, pixels_of, squash
from shapebias.spec.constants import STYLIZED_MIN_CROP
from shapebias.spec.registry.regimes import STYLIZED
from shapebias.spec.specs import AugmentationSpec

ASPECTS = (3 / 4, 4 / 3)
LOG_ASPECTS = tuple(map(math.log, ASPECTS))
UNCROPPED, RESIZED_CROP, PLAIN_CROP, ROTATION = "whole", "resized crop", "plain crop", "rotation"

Box = tuple[int, int, int, int]  # left, top, right, bottom


class Choices(NamedTuple):
    """The random choices that determine one image's augmentation."""

    shape: tuple[int, int]  # The image's width and height at native resolution.
    flip: bool
    jitter: Jitter
    geometry: str
    box: Box  # The region to crop, in the image as it is after the flip and the rotation.
    angle: float = 0.0


class Cropped(NamedTuple):
    """An image that is flipped, cropped and resized, but still awaits colour jitter."""

    pixels: Tensor
    thumbnail: Tensor  # Of the uncropped image, whose mean the contrast jitter needs.
    jitter: Jitter


def choose(
    shape: tuple[int, int], domain: str, recipe: AugmentationSpec, size: int, rng: Random
) -> Choices:
    flip, is_base = rng.random() < 0.5, domain != STYLIZED
    jitter = Jitter.draw(recipe.color_jitter, rng) if recipe.color_jitter else NO_JITTER
    geometries = [UNCROPPED, RESIZED_CROP]
    if is_base and recipe.plain_crop:
        geometries.append(PLAIN_CROP)
    if is_base and recipe.rotation > 0:
        geometries.append(ROTATION)
    geometry = rng.choice(geometries)
    if geometry == UNCROPPED:
        return Choices(shape, flip, jitter, geometry, (0, 0, *shape))
    if geometry == RESIZED_CROP:
        min_area = recipe.min_crop if is_base else STYLIZED_MIN_CROP
        return Choices(shape, flip, jitter, geometry, crop_box(*shape, min_area, rng))
    if geometry == PLAIN_CROP:
        # A negative margin means that the image needs padding.
        margin_x, margin_y = shape[0] - size, shape[1] - size
        left = rng.randrange(abs(margin_x) + 1) + min(0, margin_x)
        top = rng.randrange(abs(margin_y) + 1) + min(0, margin_y)
        return Choices(shape, flip, jitter, geometry, (left, top, left + size, top + size))
    left, top = (round((side - size) / 2) for side in shape)
    angle = rng.uniform(-recipe.rotation, recipe.rotation)
    return Choices(shape, flip, jitter, geometry, (left, top, left + size, top + size), angle)


def crop_box(width: int, height: int, min_area: float, rng: Random) -> Box:
    """Draw a random crop box from the same distribution as torchvision's RandomResizedCrop."""
    for _ in range(10):
        area = width * height * rng.uniform(min_area, 1)
        aspect = math.exp(rng.uniform(*LOG_ASPECTS))
        w, h = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
        if 0 < w <= width and 0 < h <= height:
            left, top = rng.randrange(width - w + 1), rng.randrange(height - h + 1)
            return left, top, left + w, top + h
    w, h = min(width, round(height * ASPECTS[1])), min(height, round(width / ASPECTS[0]))
    left, top = (width - w) // 2, (height - h) // 2
    return left, top, left + w, top + h


def apply_geometry(data: bytes, choices: Choices, size: int) -> Cropped:
    left, top, right, bottom = choices.box
    native, shorter = choices.geometry in (PLAIN_CROP, ROTATION), min(choices.shape)
    needed = math.ceil(OVERSAMPLING * size * shorter / min(right - left, bottom - top))
    image, jitter = decode(data, at_least=None if native else needed), choices.jitter
    if choices.flip:
        image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    thumbnail = pixels_of(image.resize((THUMBNAIL_SIDE, THUMBNAIL_SIDE), Image.Resampling.NEAREST))
    reach = size * (math.sqrt(2) if choices.angle else 1)
    # Jitter comes first here, because the padding must stay black.
    if native and shorter < reach and jitter != NO_JITTER:
        coloured = recolour(pixels_of(image)[None], thumbnail[None], [jitter])[0]
        image, jitter = Image.fromarray(coloured.permute(1, 2, 0).numpy()), NO_JITTER
    if choices.angle:
        image = image.rotate(choices.angle)
    if choices.geometry != UNCROPPED:
        scale = image.width / choices.shape[0]
        image = image.crop((scale * left, scale * top, scale * right, scale * bottom))
    return Cropped(squash(image, size), thumbnail, jitter)
