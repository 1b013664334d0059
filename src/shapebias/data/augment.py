"""The paper's augmentation: flip, colour jitter, then one uniform choice of geometry.

torchvision's random transforms share one global generator, which would tie an image's
augmentation to the order of loading. Here each image brings its own.
"""

import math
from collections.abc import Callable
from random import Random

from PIL import Image
from torchvision.transforms import functional

from shapebias.data.images import squash
from shapebias.study.regimes import STYLIZED
from shapebias.study.specs import AugmentationSpec

STYLIZED_MIN_CROP = 0.5
ASPECTS = (3 / 4, 4 / 3)


def augment(
    image: Image.Image, domain: str, recipe: AugmentationSpec, size: int, draw: Random
) -> Image.Image:
    if draw.random() < 0.5:
        image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    if recipe.color_jitter:
        image = jitter(image, recipe.color_jitter, draw)
    least = STYLIZED_MIN_CROP if domain == STYLIZED else recipe.min_crop
    choices: list[Callable[[], Image.Image]] = [
        lambda: squash(image, size),
        lambda: resized_crop(image, size, least, draw),
    ]
    if domain != STYLIZED and recipe.plain_crop:
        choices.append(lambda: plain_crop(image, size, draw))
    if domain != STYLIZED and recipe.rotation:
        choices.append(lambda: rotated_centre(image, size, recipe.rotation, draw))
    return draw.choice(choices)()


def jitter(image: Image.Image, strength: float, draw: Random) -> Image.Image:
    steps = [
        (functional.adjust_brightness, 1),
        (functional.adjust_contrast, 1),
        (functional.adjust_saturation, 1),
        (functional.adjust_hue, 0),
    ]
    for adjust, neutral in draw.sample(steps, len(steps)):
        image = adjust(image, neutral + draw.uniform(-strength, strength))
    return image


def plain_crop(image: Image.Image, size: int, draw: Random) -> Image.Image:
    """At native resolution. Pillow fills what lies outside a small image with zeros."""
    left, top = (draw.randint(*sorted((0, side - size))) for side in image.size)
    return image.crop((left, top, left + size, top + size))


def resized_crop(image: Image.Image, size: int, least: float, draw: Random) -> Image.Image:
    return squash(image.crop(crop_box(image.width, image.height, least, draw)), size)


def crop_box(width: int, height: int, least: float, draw: Random) -> tuple[int, int, int, int]:
    """A box drawn as torchvision's RandomResizedCrop draws it."""
    for _ in range(10):
        area = width * height * draw.uniform(least, 1)
        aspect = math.exp(draw.uniform(*map(math.log, ASPECTS)))
        w, h = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
        if 0 < w <= width and 0 < h <= height:
            left, top = draw.randint(0, width - w), draw.randint(0, height - h)
            return left, top, left + w, top + h
    w, h = min(width, round(height * ASPECTS[1])), min(height, round(width / ASPECTS[0]))
    left, top = (width - w) // 2, (height - h) // 2
    return left, top, left + w, top + h


def rotated_centre(image: Image.Image, size: int, degrees: float, draw: Random) -> Image.Image:
    left, top = (round((side - size) / 2) for side in image.size)
    return image.rotate(draw.uniform(-degrees, degrees)).crop((left, top, left + size, top + size))
