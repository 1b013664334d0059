"""A shortcut that is planted in one class is found, and nothing else is."""

import io

import numpy as np
import pytest
from PIL import Image, ImageFilter, ImageOps
from support import picture

from shapebias.data.shortcuts.findings import find_shortcuts
from shapebias.data.shortcuts.properties import of_file

LABELS = ["a", "b", "c"] * 15


def measured(number, edit=lambda image: image, tint=None, **options):
    noise = np.random.default_rng(number).normal(0, 6 + number % 5, (96, 96, 3))
    pixels = np.asarray(picture(number, (96, 96), tint)) + noise
    buffer, image = io.BytesIO(), Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
    edit(image).save(buffer, **{"format": "jpeg", "quality": 95} | options)
    return of_file(buffer.getvalue())


def framed(image):
    return ImageOps.expand(ImageOps.crop(image, 1), 1, "black")


def blurred(image):
    return image.filter(ImageFilter.GaussianBlur(1.5))


@pytest.mark.parametrize(
    ("cue", "change"),
    [
        ("background", {"edit": framed}),
        ("sharpness", {"edit": blurred}),
        ("size", {"edit": lambda image: image.resize((120, 120))}),
        ("aspect_ratio", {"edit": lambda image: image.resize((128, 72))}),
        ("brightness", {"edit": lambda image: image.point(lambda value: value // 2)}),
        ("quality", {"quality": 70}),
        ("format", {"format": "png"}),
    ],
)
def test_a_planted_shortcut_is_found_in_its_class_alone(cue, change):
    images = [measured(n, **change if label == "b" else {}) for n, label in enumerate(LABELS)]
    found = find_shortcuts(images, LABELS)
    assert cue in {shortcut.cue for shortcut in found}
    assert {shortcut.label for shortcut in found} == {"b"}


def test_a_colour_that_fills_the_image_is_no_shortcut():
    images = [measured(n, tint=n % 3) for n in range(len(LABELS))]
    assert "background" not in {shortcut.cue for shortcut in find_shortcuts(images, LABELS)}


def test_equal_properties_in_sorted_files_are_no_shortcut():
    assert find_shortcuts([measured(n) for n in range(len(LABELS))], sorted(LABELS)) == []
