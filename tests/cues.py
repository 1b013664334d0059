"""Control datasets: one object on grey, whose class shows in its shape, its texture, or both."""

import numpy as np
from PIL import Image

SIZE, CLASSES = 64, ("first", "second")


def render(root, cue, count):
    for number in range(2 * count):
        random, label = np.random.default_rng([len(cue), number]), number % 2
        shape, texture = (
            label if cue in (c, "both") else random.integers(2) for c in ("shape", "texture")
        )
        y, x = np.mgrid[:SIZE, :SIZE] - random.uniform(28, 36, (2, 1, 1))
        long, short = random.uniform(24, 28), random.uniform(13, 16)
        across, down = (long, short) if shape else (short, long)  # a lying or a standing oval
        wave = np.sin(
            2 * np.pi * (x if texture else y) / random.uniform(4, 6) + random.uniform(0, 6)
        )
        inside = random.uniform(150, 200, 3) + 50 * wave[..., None]
        outside = random.uniform(30, 70, 3) + 25 * wave[..., None]
        pixels = np.where((np.hypot(x / across, y / down) < 1)[..., None], inside, outside)
        path = root / CLASSES[label] / f"{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path)
    return root
