"""Abstract paintings, each with its own palette and one kind of brushwork."""

import colorsys
import math
from pathlib import Path
from random import Random

from PIL import Image, ImageDraw, ImageFilter

from shapebias.common.files import write_bytes
from shapebias.common.hashing import derive_seed
from shapebias.data.io.images import encode

SIZE = 256


def _palette(draw: Random) -> list[tuple[int, ...]]:
    hue, spread, vividness = draw.random(), draw.uniform(0.05, 0.5), draw.uniform(0.3, 0.9)
    darkest = draw.uniform(0.15, 0.6)
    colours = [
        (hue + draw.uniform(-spread, spread), vividness * draw.uniform(0.4, 1), value)
        for value in (darkest + (0.97 - darkest) * step / 4 for step in range(5))
    ]
    return [tuple(int(255 * c) for c in colorsys.hsv_to_rgb(h % 1, s, v)) for h, s, v in colours]


def render_painting(number: int) -> Image.Image:
    draw = Random(derive_seed("painting", number))
    palette = _palette(draw)
    image = Image.new("RGB", (SIZE, SIZE), palette[2])
    pen = ImageDraw.Draw(image, "RGBA")
    brush = draw.choice(["strokes", "strokes", "dabs", "shards"])
    width, slant, swirl = draw.uniform(4, 14), draw.uniform(0, math.pi), draw.uniform(0, 0.04)
    opacity = draw.randint(90, 220)
    for _ in range(int(60_000 / width**2)):
        x, y = draw.uniform(-20, SIZE + 20), draw.uniform(-20, SIZE + 20)
        # Tones gather in broad regions, as they do in a picture of something.
        tone = 2 + 1.6 * math.sin(x / 45 + slant) * math.cos(y / 55 + number) + draw.gauss(0, 0.8)
        colour = (*palette[min(4, max(0, round(tone)))], opacity)
        if brush == "dabs":
            pen.circle((x, y), width * draw.uniform(0.5, 1.1), colour)
        elif brush == "shards":
            reach = 2.5 * width
            pen.polygon([(draw.gauss(x, reach), draw.gauss(y, reach)) for _ in range(3)], colour)
        else:
            angle = slant + 2 * math.sin(swirl * x) * math.cos(swirl * y) + draw.gauss(0, 0.15)
            end = (x + 5 * width * math.cos(angle), y + 5 * width * math.sin(angle))
            pen.line([(x, y), end], colour, round(width))
    return image.filter(ImageFilter.GaussianBlur(0.8))


def render_paintings(folder: Path, count: int) -> None:
    for number in range(count):
        write_bytes(folder / f"{number:05d}.jpg", encode(render_painting(number), "jpeg"))
