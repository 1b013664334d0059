"""Renders the six polyhedral dice, in random poses, colours and backgrounds."""

import colorsys
import math
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from shapebias.common.files import write_bytes
from shapebias.common.hashing import derive_seed
from shapebias.data.io.images import encode
from shapebias.spec.registry.catalogue import DICE

SIZE = 160
CANVAS = 2 * SIZE  # Dice are drawn at twice the size and then reduced, to smooth their edges.
GOLDEN = (1 + math.sqrt(5)) / 2


def _signed_cycles(*point: float) -> list[np.ndarray]:
    """Return every cyclic permutation of a point's coordinates, with every choice of signs."""
    return [np.roll(point, n) * signs for n in range(3) for signs in product((1, -1), repeat=3)]


def _corners(die: str) -> np.ndarray:
    # A d10 has two tips and a zigzag ring, whose height makes each kite-shaped face flat.
    if die == "d10":
        turn = math.pi / 5
        rise = (1 - math.cos(turn)) / (1 + math.cos(turn))
        ring = [(math.cos(n * turn), math.sin(n * turn), rise * (-1) ** n) for n in range(10)]
        return np.array([*ring, (0, 0, 1), (0, 0, -1)])
    cube = _signed_cycles(1, 1, 1)
    corners = {
        "d4": [corner for corner in cube if corner.prod() > 0],
        "d6": cube,
        "d8": _signed_cycles(1, 0, 0),
        "d12": cube + _signed_cycles(0, 1 / GOLDEN, GOLDEN),
        "d20": _signed_cycles(0, 1, GOLDEN),
    }
    return np.unique(corners[die], axis=0)


@cache
def faces(die: str) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return, for each face of a die, its outward normal and its corners in order."""
    corners = _corners(die)
    corners = corners / np.linalg.norm(corners, axis=1).max()
    found = []
    for plane in np.unique(ConvexHull(corners).equations.round(6) + 0.0, axis=0):
        normal, points = plane[:3], corners[abs(corners @ plane[:3] + plane[3]) < 1e-4]
        spokes = points - points.mean(axis=0)
        angles = np.arctan2(np.cross(spokes[0], spokes) @ normal, spokes @ spokes[0])
        found.append((normal, points[np.argsort(angles)]))
    return found


def _colour(rng: np.random.Generator, darkest: float, lightest: float) -> np.ndarray:
    hue, saturation = rng.random(), rng.uniform(0.1, 0.9)
    return 255 * np.array(colorsys.hsv_to_rgb(hue, saturation, rng.uniform(darkest, lightest)))


def _background(rng: np.random.Generator, darkest: float, lightest: float) -> Image.Image:
    """Return a background of two colours mixed by stretched noise, like felt, wood or marble."""
    grain = Image.fromarray(rng.integers(0, 256, rng.choice([3, 8, 40], 2), dtype=np.uint8))
    first, second = (
        Image.new("RGB", (CANVAS, CANVAS), _rgb(_colour(rng, darkest, lightest))) for _ in range(2)
    )
    return Image.composite(first, second, grain.resize(first.size, Image.Resampling.BICUBIC))


def _rgb(colour: np.ndarray) -> tuple[int, ...]:
    return tuple(int(value) for value in colour.clip(0, 255))


def render_die(die: str, number: int, scale: float = 1) -> Image.Image:
    """Render one image of a die, such as "d6". The same `number` always gives the same image."""
    rng = np.random.default_rng(derive_seed("die", die, number))
    light_die = rng.random() < 0.5
    image = _background(rng, *((0.1, 0.45) if light_die else (0.75, 1.0)))
    body = _colour(rng, *((0.85, 1.0) if light_die else (0.4, 0.65)))
    line_colour = _rgb(body * 0.25 if light_die else body * 0.3 + 180)
    pose = Rotation.from_quat(rng.normal(size=4))
    lamp = np.array([*rng.uniform(-0.8, 0.8, 2), 1])
    radius, centre = CANVAS * rng.uniform(0.32, 0.41), CANVAS * rng.uniform(0.46, 0.54, 2)
    radius, line_width = scale * radius, round(4 * scale)
    canvas = ImageDraw.Draw(image)
    for value, (normal, corners) in enumerate(faces(die), start=1):
        facing = pose.apply(normal)
        if facing[2] <= 0:
            continue
        outline = pose.apply(corners)[:, :2] * radius + centre
        shade = 0.55 + 0.45 * max(0, facing @ lamp / np.linalg.norm(lamp))
        points = [tuple(point) for point in outline]
        canvas.polygon(points, fill=_rgb(body * shade))
        canvas.line([*points, points[0]], fill=line_colour, width=line_width, joint="curve")
        if facing[2] > 0.6:
            font = ImageFont.load_default(radius * 0.25 * facing[2])
            canvas.text(tuple(outline.mean(axis=0)), str(value), line_colour, font, anchor="mm")
    return image.filter(ImageFilter.GaussianBlur(rng.uniform(0, 1.2))).reduce(2)


def _at_other_lab(die: str, number: int) -> Image.Image:
    """Render a die from further away, as a camera with a warm cast and less contrast sees it."""
    pixels = np.asarray(render_die(die, -1 - number, scale=0.5))
    return Image.fromarray((pixels * (0.85, 0.8, 0.7) + (35, 25, 15)).astype(np.uint8))


def render_dice(folder: Path, per_class: int, is_other_lab: bool = False) -> None:
    """Write a dataset of rendered dice, with one subfolder for each class."""
    render = _at_other_lab if is_other_lab else render_die
    for die, number in product(DICE, range(per_class)):
        write_bytes(folder / die / f"{number:05d}.jpg", encode(render(die, number), "jpeg"))
