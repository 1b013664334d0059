"""Finds the parts of an image that a prediction depends on, by covering each in turn.

This is the occlusion method of Zeiler and Fergus (2014), which needs no gradients.
"""

from collections.abc import Iterable
from itertools import product

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from shapebias.common.grouping import group_by
from shapebias.evaluation.probes.cues.evidence import CERTAIN

HEAT = "heat"  # This column of a probe's predictions holds a heat map, as numbers in a row.
CELLS = 6  # An image has so many cells on each side, and a cover hides two by two of them.
PER_CLASS, MOST_IMAGES = 2, 24
RED = (255, 0, 0)


def chosen_paths(images: Iterable[tuple[str, str]]) -> set[str]:
    """Return the first few paths of each class, from pairs of a path and a class."""
    classes = list(group_by(images, lambda image: image[1]).values())[:MOST_IMAGES]
    count = PER_CLASS if PER_CLASS * len(classes) <= MOST_IMAGES else 1
    return {path for own in classes for path, _ in own[:count]}


@torch.no_grad()
def heat_map(model: nn.Module, image: Tensor) -> str:
    """Return how much covering each cell lowers the predicted logit, relative to the mean logit."""
    edges = [round(n * image.shape[1] / CELLS) for n in range(CELLS + 1)]
    corners = list(product(range(CELLS - 1), repeat=2))
    covered = image.repeat(1 + len(corners), 1, 1, 1)
    for version, (top, left) in zip(covered[1:], corners, strict=True):
        rows, columns = (slice(edges[n], edges[n + 2]) for n in (top, left))
        version[:, rows, columns] = image.mean(dim=(1, 2), keepdim=True)
    logits = torch.cat([model(part)[0] for part in covered.split(9)]).clamp(-CERTAIN, CERTAIN)
    evidence = (logits[:, logits[0].argmax()] - logits.mean(dim=1)).cpu()
    sums, counts = torch.zeros(2, CELLS, CELLS)
    for fall, (top, left) in zip(evidence[0] - evidence[1:], corners, strict=True):
        sums[top : top + 2, left : left + 2] += fall
        counts[top : top + 2, left : left + 2] += 1
    return " ".join(f"{value:z.3g}" for value in (sums / counts).flatten().tolist())


def overlaid(image: Image.Image, heat: str) -> Image.Image:
    """Return an image in grey, tinted red in the regions that the prediction depends on most."""
    falls = np.array(heat.split(), np.float32).reshape(CELLS, CELLS).clip(min=0)
    strength = Image.fromarray((170 * falls / max(falls.max(), 1e-9)).astype(np.uint8))
    mask = strength.resize(image.size, Image.Resampling.BILINEAR)
    grey = image.convert("L").convert("RGB")
    return Image.composite(Image.new("RGB", image.size, RED), grey, mask)
