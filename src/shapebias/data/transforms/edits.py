"""Estimates, without labels, the edit of scale, colour and sharpness between two sets of images.

An estimate is not yet a cause: a zoom may be found only because it crops a border away.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import interpolate, normalize, pad

ZOOMS = (0.5, 0.6, 0.7, 0.85, 1.2, 1.4, 1.7, 2)
COARSENESSES = (2, 3, 4, 8)
LEAST_GAIN = 0.05  # A part is kept if it closes this share of the distance that is left.
SOURCE_IMAGES, TARGET_IMAGES = 48, 96  # So many are enough for an estimate.
COLOUR_NOISE = 1e-4  # This variance is added to each channel, so that grey images can be mapped.


class ColourMap(NamedTuple):
    """An affine map of RGB values."""

    matrix: Tensor
    offset: Tensor

    @classmethod
    def between(cls, source: Tensor, target: Tensor) -> "ColourMap":
        """Return the least change that gives the source's pixels the target's mean and covariance.

        This is the linear Monge-Kantorovich map of Pitié and Kokaram (2007).
        """
        (mean, covariance), (new_mean, new_covariance) = map(_moments, (source, target))
        root, inverse_root = _power(covariance, 0.5), _power(covariance, -0.5)
        matrix = inverse_root @ _power(root @ new_covariance @ root, 0.5) @ inverse_root
        return cls(matrix.float(), (new_mean - matrix @ mean).float())

    def __call__(self, images: Tensor) -> Tensor:
        mixed = torch.einsum("ij,njhw->nihw", self.matrix, images)
        return (mixed + self.offset[:, None, None]).clamp(0, 1)


def _moments(images: Tensor) -> tuple[Tensor, Tensor]:
    pixels = images.transpose(0, 1).flatten(1).double()
    return pixels.mean(dim=1), pixels.cov() + COLOUR_NOISE * torch.eye(3, device=images.device)


def _power(matrix: Tensor, exponent: float) -> Tensor:
    values, vectors = torch.linalg.eigh(matrix)
    power: Tensor = (vectors * values**exponent) @ vectors.T
    return power


@dataclass(frozen=True)
class Edit:
    """A change to a batch of RGB images in 0..1. The default changes nothing."""

    zoom: float = 1  # Things become so many times as large, about the image's centre.
    coarseness: float = 1  # The resolution is divided by this.
    colours: ColourMap | None = None

    def __call__(self, images: Tensor) -> Tensor:
        height, width = shape = images.shape[2:]
        if self.zoom != 1:
            images = _resized(images, round(self.zoom * height), round(self.zoom * width))
            rows, columns = height - images.shape[2], width - images.shape[3]
            margins = (columns // 2, columns - columns // 2, rows // 2, rows - rows // 2)
            # Negative margins crop.
            images = pad(images, margins, mode="reflect" if self.zoom < 1 else "constant")
        if self.coarseness != 1:
            small = _resized(images, *(max(1, round(side / self.coarseness)) for side in shape))
            images = _resized(small, height, width)
        return self.colours(images) if self.colours else images

    def __str__(self) -> str:
        parts = ["other colours"] if self.colours else []
        if self.zoom != 1:
            parts.append(f"{self.zoom:g} times as large")
        if self.coarseness != 1:
            parts.append(f"{self.coarseness:g} times as coarse")
        return ", ".join(parts) or "none"


def _resized(images: Tensor, height: int, width: int) -> Tensor:
    resized: Tensor = interpolate(images, (height, width), mode="bilinear", antialias=True)
    return resized


class Estimate(NamedTuple):
    edit: Edit
    share_closed: float  # of the distance between the two sets


@torch.no_grad()
def estimate_edit(source: Tensor, target: Tensor, embed: Callable[[Tensor], Tensor]) -> Estimate:
    """Return the edit that makes the source images look most like the target images.

    The measure is the energy distance between the features that `embed` gives the two sets. The
    three parts are tried alone, and then added from the most helpful to the least, each only if it
    clearly helps. That embeds the target once, and the source at most 26 times.
    """
    if min(len(source), len(target)) < 2:
        return Estimate(Edit(), 0)
    wanted = normalize(embed(target).float())
    within = _mean_distance(wanted)
    # A smaller gain than this could come from the draw of the images.
    noise = within * (1 / len(source) + 1 / len(target)) / 2

    def distance(edit: Edit) -> float:
        features = normalize(embed(edit(source)).float())
        return 2 * float(torch.cdist(features, wanted).mean()) - within - _mean_distance(features)

    def best_of(edit: Edit, changes: Iterable[dict[str, Any]]) -> tuple[float, Edit]:
        edits = [replace(edit, **change) for change in changes]
        for number, each in enumerate(edits):
            if each.colours:  # A zoom changes which pixels are seen, so colours are matched again.
                plain = replace(each, colours=None)(source)
                edits[number] = replace(each, colours=ColourMap.between(plain, target))
        return min(((distance(each), each) for each in edits), key=lambda pair: pair[0])

    whole = left = distance(edit := Edit())
    if whole <= noise:
        return Estimate(edit, 0)
    parts: list[list[dict[str, Any]]] = [
        [{"colours": ColourMap.between(source, target)}],
        [{"zoom": zoom} for zoom in ZOOMS],
        [{"coarseness": coarseness} for coarseness in COARSENESSES],
    ]
    alone = [(best_of(edit, changes), changes) for changes in parts]
    for (least, best), changes in sorted(alone, key=lambda tried: tried[0][0]):
        if left < whole:
            least, best = best_of(edit, changes)
        if left - least > max(noise, LEAST_GAIN * left):
            left, edit = least, best
    return Estimate(edit, min(1, 1 - left / whole))


def _mean_distance(features: Tensor) -> float:
    return float(torch.pdist(features).mean())
