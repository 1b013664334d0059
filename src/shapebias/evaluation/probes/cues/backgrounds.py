"""Separates an image from its background, and gives it the background of another image.

The background is any plain backdrop that reaches the sides, such as a table or the black around a
cut-out leaf, and otherwise a border along the four sides. No network is involved.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from shapebias.common.grouping import group_by
from shapebias.data.sampling import spread_over_classes
from shapebias.data.shortcuts.properties import BORDER, depth_from_border
from shapebias.data.splits.partition import Sample
from shapebias.data.transforms.tensors import tensor_map
from shapebias.evaluation.probes.probe import ProbeInputs
from shapebias.evaluation.probes.smoothing import blur

# A backdrop has one colour, give or take the first number of levels, and its local std is below the
# second number. It must take up the third number's share of the image's edge.
TOLERANCE, PLAIN_STD, LEAST_SHARE = 24, 5, 0.2
LEAST_OBJECT = 0.03  # At least this share of the image must lie outside a backdrop.
SOFTNESS = 0.012  # The border fades into the image over about this share of the side.
MOST_DONORS = 400  # So many backgrounds are kept in memory.


class Parted(NamedTuple):
    mask: NDArray[np.uint8]  # It is 255 where another background goes, which includes the border.
    background: Image.Image  # The object's place is filled from the background around it.


def parted(image: Image.Image) -> Parted:
    pixels, depth = np.asarray(image, np.float32), depth_from_border(image.width)
    backdrop, border = _backdrop(pixels, depth), ((BORDER - depth) / SOFTNESS + 0.5).clip(0, 1)
    mask = (255 * np.maximum(backdrop, border)).round().astype(np.uint8)
    # Beside a backdrop that lines most of the edge, the rest of the border belongs to the object.
    own = mask if backdrop[depth == 0].mean() < 0.5 else 255 * backdrop.astype(np.uint8)
    planes = torch.tensor(np.dstack([pixels, np.ones_like(depth)]) * own[..., None]).float()
    planes = planes.permute(2, 0, 1)
    # A narrow blur fills the places near the background, and a wide one all the rest.
    sums = blur(planes, 0.03 * image.width) + 0.01 * blur(planes, 0.4 * image.width)
    filling = Image.fromarray((sums[:3] / sums[3]).permute(1, 2, 0).round().byte().numpy())
    return Parted(mask, Image.composite(image, filling, Image.fromarray(own)))


def _backdrop(pixels: NDArray[Any], depth: NDArray[Any]) -> NDArray[np.bool_]:
    """Return the plain area that has the most common colour of an image's edge, and touches it."""
    grey, edge = pixels.mean(axis=2), depth == 0
    variance = ndimage.uniform_filter(grey**2, 3) - ndimage.uniform_filter(grey, 3) ** 2
    is_plain = variance < PLAIN_STD**2
    colours = pixels[edge & is_plain][:: 1 + edge.sum() // 200]
    alike = np.abs(colours[:, None] - colours).max(axis=2, initial=0) < TOLERANCE / 2
    if not len(colours):
        return np.zeros_like(edge)
    is_near = np.abs(pixels - colours[alike.sum(axis=1).argmax()]).max(axis=2) < TOLERANCE
    # The opening keeps the area from leaking into the object through a thin gap.
    opened = ndimage.binary_opening(is_near & is_plain, iterations=2, border_value=1)
    areas, _ = ndimage.label(opened)
    plain = np.isin(areas, areas[edge]) & (areas > 0)
    if plain[edge].mean() < LEAST_SHARE:
        return np.zeros_like(edge)
    backdrop: NDArray[np.bool_] = ndimage.binary_dilation(plain, iterations=3, mask=is_near)
    # An area that leaves no object is the object itself, or has swallowed a faint one.
    return backdrop & (backdrop.mean() < 1 - LEAST_OBJECT)


def swapped(image: Image.Image, own: Parted, other: Parted) -> Image.Image:
    return Image.composite(other.background, image, Image.fromarray(own.mask))


class Donors(NamedTuple):
    """The images whose backgrounds are pasted in turn behind one test image."""

    other_class: Sample
    same_class: Sample
    any_class: Sample  # Its class says nothing about the class of the image.


class Backgrounds:
    """Chooses the other backgrounds for each test image, and keeps them in memory."""

    def __init__(self, inputs: ProbeInputs) -> None:
        self.inputs, classes = inputs, group_by(inputs.samples, lambda sample: sample.label)
        pool = spread_over_classes(inputs.samples, inputs.seed, max(MOST_DONORS, 2 * len(classes)))
        made = tensor_map(lambda sample: parted(inputs.framed(sample)), pool)
        self._parted, self.donors = dict(zip(pool, made, strict=True)), dict[Sample, Donors]()
        pools = list(group_by(pool, lambda sample: sample.label).values())
        used, count = [0] * len(pools), len(pools)

        def next_of(number: int, sample: Sample) -> Sample:
            """Cycle through a class's images, and pass over the one that needs a background."""
            own: list[Sample] = pools[number % count]
            used[number % count] += 1
            donor = own[used[number % count] % len(own)]
            return next_of(number, sample) if donor == sample and len(own) > 1 else donor

        for number, (first, *_) in enumerate(pools):
            for turn, sample in enumerate(classes[first.label]):
                other = number + 1 + turn % max(1, count - 1)
                # The turn alone picks the last class, so every class meets the same ones.
                self.donors[sample] = Donors(*(next_of(n, sample) for n in (other, number, turn)))

    def of(self, sample: Sample) -> Parted:
        return self._parted.get(sample) or parted(self.inputs.framed(sample))

    def uninformative(self, sample: Sample, own: Parted | None = None) -> Image.Image:
        """Return an image with its background replaced by one that is unrelated to its class."""
        other = self.of(self.donors[sample].any_class)
        return swapped(self.inputs.framed(sample), own or self.of(sample), other)
