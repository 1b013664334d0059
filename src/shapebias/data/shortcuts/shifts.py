"""An estimate, without labels, of how two sets of images differ in scale, sharpness and colour.

Each image is described by its colours and its amount of detail, in rings from its centre to its
border. The estimate is the edit that brings the two sets' descriptions closest. It uses no network,
and it is not yet a cause: sets that differ in content can also seem to differ in scale.
"""

from functools import cache
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate, one_hot

from shapebias.data.transforms.edits import ColourMap, Edit, Shape

ZOOMS = (0.5, 0.6, 0.7, 0.85, 1, 1.2, 1.4, 1.7, 2)
COARSENESSES = (0.25, 0.5, 1, 1.5, 2, 3, 4, 8)
ESTIMATE_IMAGES = 128  # So many images of each set are enough.
LEAST_GAIN = 0.05  # A zoom or a coarseness must close this share of the distance.
MOST_LEFT = 0.15  # The edit accounts for the sets' difference if only this share of it is left.
COLOUR_RINGS, DETAIL_RINGS = 6, 3
LEAST_SPREAD = 0.01  # A number that hardly varies, as on a blank border, must not dominate.


class Shift(NamedTuple):
    edit: Edit  # from the source to the target
    is_whole: bool  # Whether the edited sets look alike, so that nothing else seems to differ.


def estimate_shift(source: Tensor, target: Tensor, shape: Shape) -> Shift:
    """Compare two batches of uint8 images on the CPU, as they look when resized to `shape`."""
    if min(len(source), len(target)) < 2:
        return Shift(Edit(), False)
    sets = source, target
    usual_colours = _some_pixels(Edit()(source, shape) / 255)

    # What a crop or a blur has removed cannot be put back. So smaller things in the target are
    # matched by enlarging those, and a sharper target by blurring it, and nothing is ever padded.
    def lossy(edit: Edit) -> Edit:
        return Edit(max(1, edit.zoom), max(1, edit.coarseness))

    @cache
    def described(which: int, edit: Edit) -> Tensor:
        images = edit(sets[which], shape) / 255
        return _describe(ColourMap.between(_some_pixels(images), usual_colours)(images))

    measure = _Distance(described(0, Edit()), described(1, Edit()))
    edits = [Edit(*sizes) for sizes in product(ZOOMS, COARSENESSES)]
    distances = {
        e: measure(described(0, lossy(e)), described(1, lossy(e.inverse()))) for e in edits
    }
    # Each part of an edit has a price, so that it is kept only if it clearly helps.
    whole = distances[Edit()]
    price = max(measure.noise, LEAST_GAIN * whole, 1e-3)
    best = min(edits, key=lambda e: distances[e] + price * ((e.zoom != 1) + (e.coarseness != 1)))
    edited = lossy(best)(source, shape) / 255, lossy(best.inverse())(target, shape) / 255
    is_whole = distances[best] <= max(2 * measure.noise, MOST_LEFT * whole)
    return Shift(Edit(best.zoom, best.coarseness, _colour_map(*edited)), is_whole)


class _Distance:
    """The energy distance between two sets of rows, in units of each column's spread."""

    def __init__(self, first: Tensor, second: Tensor) -> None:
        centred = torch.cat([first - first.mean(dim=0), second - second.mean(dim=0)])
        self.spread = centred.std(dim=0).clamp_min(LEAST_SPREAD)
        # Two draws from one set of images can be about this far apart.
        within = float(torch.pdist(centred / self.spread).mean())
        self.noise = within * (1 / len(first) + 1 / len(second)) / 2

    def __call__(self, first: Tensor, second: Tensor) -> float:
        first, second = (first / self.spread).double(), (second / self.spread).double()
        within = torch.pdist(first).mean() + torch.pdist(second).mean()
        return float(2 * torch.cdist(first, second).mean() - within)


def _colour_map(source: Tensor, target: Tensor) -> ColourMap | None:
    """Return the map between the sets' colours, or None if they differ only as two draws do."""

    def moments(images: Tensor) -> Tensor:
        # A cast is small beside the differences in brightness, so it gets channels of its own.
        grey = images.mean(dim=1, keepdim=True)
        channels = torch.cat([grey, images - grey], dim=1)
        return torch.cat(torch.std_mean(channels, dim=(2, 3), correction=0), dim=1)

    source, target = _some_pixels(source), _some_pixels(target)
    distance = _Distance(moments(source), moments(target))
    # So few numbers vary more between draws than a whole description does.
    if distance(moments(source), moments(target)) <= 3 * distance.noise:
        return None
    return ColourMap.between(source, target)


def _some_pixels(images: Tensor) -> Tensor:
    step = max(1, min(images.shape[2:]) // 32)
    return images[:, :, ::step, ::step]


def _describe(images: Tensor) -> Tensor:
    """Return each ring's mean colour, and its detail at each level of a Laplacian pyramid."""
    columns = [_ring_means(images, COLOUR_RINGS)]
    grey = images.mean(dim=1, keepdim=True)
    while min(grey.shape[2:]) >= 2 * DETAIL_RINGS:
        smaller = avg_pool2d(grey, 2)
        detail = grey - interpolate(smaller, grey.shape[2:], mode="bilinear")
        # The constants are about half a grey level, below which detail is rounding.
        columns.append((_ring_means(detail.abs(), DETAIL_RINGS) + 0.002).log())
        columns.append((_ring_means(detail.square(), DETAIL_RINGS) + 0.002**2).log() / 2)
        grey = smaller
    return torch.cat(columns, dim=1)


def _ring_means(images: Tensor, count: int) -> Tensor:
    """Return each channel's mean in `count` square rings around the centre."""
    rows, columns = (((torch.arange(n) + 0.5) / n * 2 - 1).abs() for n in images.shape[2:])
    ring = (count * torch.maximum(rows[:, None], columns)).long()
    members = one_hot(ring.flatten(), count).float()
    return (images.flatten(2) @ (members / members.sum(dim=0).clamp_min(1))).flatten(1)
