"""This module draws control datasets whose classes differ in shape, in texture, or in both.

Each image shows a light object on a dark background. A cue that does not determine the class varies
widely. Otherwise every edited image would be out of distribution, and a model would fail on it
whichever cue was removed.
"""

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

SIZE, CLASSES = 64, ("first", "second")


def oval(random, lying):
    y, x = np.mgrid[:SIZE, :SIZE] - random.uniform(28, 36, (2, 1, 1))
    long, short = random.uniform(24, 28), random.uniform(13, 16)
    across, down = (long, short) if lying else (short, long)
    return np.hypot(x / across, y / down) < 1


def blobs(random):
    field = gaussian_filter(random.normal(size=(SIZE, SIZE)), random.uniform(3, 12))
    return field > np.quantile(field, 0.7)


def stripes(random, upright):
    y, x = np.mgrid[:SIZE, :SIZE]
    return np.sin(2 * np.pi * (x if upright else y) / random.uniform(4, 6) + random.uniform(0, 6))


def render(root, cue, count, seed=0):
    """Write `count` images for each of two classes that differ in `cue`, and return the folder."""
    for number in range(2 * count):
        random, label = np.random.default_rng([len(cue), number + 1000 * seed]), number % 2
        mask = blobs(random) if cue == "texture" else oval(random, label)
        if cue == "shape":
            wave = random.choice([0, 0.5, 1]) * stripes(random, random.integers(2))
        else:
            wave = stripes(random, label)
        inside = random.uniform(150, 200, 3) + 50 * wave[..., None]
        outside = random.uniform(30, 70, 3) + 25 * wave[..., None]
        pixels = np.where(mask[..., None], inside, outside)
        path = root / CLASSES[label] / f"{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path)
    return root
