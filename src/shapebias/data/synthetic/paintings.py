"""Renders abstract paintings, each with its own palette and kind of brushwork."""

import colorsys
import math
from pathlib import Path
from random import Random

from PIL import Image, ImageDraw, ImageFilter

from shapebias.common.files import write_bytes
from shapebias.common.hashing import derive_seed
from shapebias.data.io.images import encode

SIZE = 256


def _palette(rng: Random) -> list[tuple[int, ...]]:
    hue, spread, vividness = rng.random(), rng.uniform(0.05, 0.5), rng.uniform(0.3, 0.9)
    darkest = rng.uniform(0.15, 0.6)
    colours = [
        (hue + rng.uniform(-spread, spread), vividness * rng.uniform(0.4, 1), value)
        for value in (darkest + (0.97 - darkest) * step / 4 for step in range(5))
    ]
    return [tuple(int(255 * c) for c in colorsys.hsv_to_rgb(h % 1, s, v)) for h, s, v in colours]


def render_painting(number: int) -> Image.Image:
    """Render one abstract painting. The same `number` always gives the same painting."""
    rng = Random(derive_seed("painting", number))
    palette = _palette(rng)
    image = Image.new("RGB", (SIZE, SIZE), palette[2])
    canvas = ImageDraw.Draw(image, "RGBA")
    brush = rng.choice(["strokes", "strokes", "dabs", "shards"])
    width, slant, swirl = rng.uniform(4, 14), rng.uniform(0, math.pi), rng.uniform(0, 0.04)
    opacity = rng.randint(90, 220)
    for _ in range(int(60_000 / width**2)):
        x, y = rng.uniform(-20, SIZE + 20), rng.uniform(-20, SIZE + 20)
        # Similar tones gather in broad regions, as they do in a real painting.
        tone = 2 + 1.6 * math.sin(x / 45 + slant) * math.cos(y / 55 + number) + rng.gauss(0, 0.8)
        colour = (*palette[min(4, max(0, round(tone)))], opacity)
        if brush == "dabs":
            canvas.circle((x, y), width * rng.uniform(0.5, 1.1), colour)
        elif brush == "shards":
            reach = 2.5 * width
            canvas.polygon([(rng.gauss(x, reach), rng.gauss(y, reach)) for _ in range(3)], colour)
        else:
            angle = slant + 2 * math.sin(swirl * x) * math.cos(swirl * y) + rng.gauss(0, 0.15)
            end = (x + 5 * width * math.cos(angle), y + 5 * width * math.sin(angle))
            canvas.line([(x, y), end], colour, round(width))
    return image.filter(ImageFilter.GaussianBlur(0.8))


def render_paintings(folder: Path, count: int) -> None:
    for number in range(count):
        write_bytes(folder / f"{number:05d}.jpg", encode(render_painting(number), "jpeg"))
