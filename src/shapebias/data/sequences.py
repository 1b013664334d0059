"""Finding sequences, such as video frames: files that follow each other by name and look alike.

Two neighbours are alike if their thumbnails are far closer to each other than to the rest of their
class. That also happens by chance, so it counts only where it happens more often than among random
pairs of the class. A series is the files whose names differ only in their last number.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from scipy.special import bdtrc

from shapebias.data.duplicates import COLOUR_BYTES, Thumbnails, colours, connected
from shapebias.data.layouts.labelled import split_named
from shapebias.data.partition import Photo

# These are shares of the distance from an image to a typical other one of its class.
ALIKE, VERY_ALIKE = 0.5, 0.25
SAMPLE = 128  # images of a class, from which the typical distances and the chance rate come
SIGNIFICANCE = 1e-4
# The least share of alike neighbours: in a class that is mostly video, and in one video's series.
IN_A_CLASS, IN_A_SERIES = 0.25, 0.4
MOST_OF_A_CLASS = 0.75  # A larger series is only a numbering, and may hold several videos.
LONG_SERIES = 12
MANY_SCENES = 4  # Fewer stretches of alike images may only be batches from other sources.
# In one recording, neighbours differ by less than these shares of how distant frames differ, or of
# a frame's own contrast.
GRADUAL, STILL = 0.7, 0.3
LAST_NUMBER = re.compile(r"\d+(?=\D*$)")


def find_sequences(photos: Sequence[Photo], thumbnails: Thumbnails) -> list[list[int]]:
    """Return the positions of the images in each sequence."""
    classes = defaultdict(list)
    for place, photo in enumerate(photos):
        classes[photo.label].append(place)
    links: list[tuple[int, int]] = []
    close: dict[int, float] = {}
    for places in (places for places in classes.values() if len(places) >= 4):
        names = dict(zip(places, _names([photos[place].id for place in places]), strict=True))
        places.sort(key=lambda place: _by_number(names[place]))
        images = _OneClass([_series(names[place]) for place in places], thumbnails[places])
        for first, second in images.links():
            links.append((places[first], places[second]))
            close |= {places[n]: ALIKE * images.typical[n] for n in (first, second)}
    links += _across_classes(photos, thumbnails, close)
    sequences = defaultdict(list)
    for place, first in enumerate(connected(len(photos), links)):
        sequences[first].append(place)
    return [places for places in sequences.values() if len(places) > 1]


def _names(ids: Sequence[str]) -> list[str]:
    """Drop split folders, since a dataset's `train` and `test` may hold frames of one video.

    If the splits use the same names, they are numbered separately, and their folders stay.
    """
    short = ["/".join(part for part in key.split("/") if not split_named(part)) for key in ids]
    return short if len(set(short)) > 0.9 * len(short) else list(ids)


def _by_number(name: str) -> list[Any]:
    """Return a sort key that puts `9.jpg` before `10.jpg`."""
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"([0-9]+)", name))]


def _series(name: str) -> str:
    folder, file = posixpath.split(name)
    return posixpath.join(folder, LAST_NUMBER.sub("#", posixpath.splitext(file)[0]))


def _distances(first: Thumbnails, second: Thumbnails) -> NDArray[np.float64]:
    """Return the mean difference in colour levels between each two corresponding rows."""
    one, other = first[:, :COLOUR_BYTES], second[:, :COLOUR_BYTES]
    return np.asarray((np.maximum(one, other) - np.minimum(one, other)).mean(axis=1))


class _OneClass:
    """The images of one class, in the order of their names."""

    def __init__(self, series: Sequence[str], thumbnails: Thumbnails) -> None:
        self.series, self.thumbnails, count = series, thumbnails, len(series)
        sample = np.random.RandomState(0).permutation(count)[:SAMPLE]
        pixels = thumbnails[:, :COLOUR_BYTES]
        parts = np.split(pixels, range(4096, count, 4096))
        to_sample = np.vstack([cdist(part, pixels[sample], "cityblock") for part in parts])
        to_sample /= COLOUR_BYTES
        # Just above the median, so that it is a distance to another video if the class has two.
        self.typical = np.quantile(to_sample, 0.6, axis=1) + 1e-6
        ratios = to_sample / np.minimum(self.typical[:, None], self.typical[sample])
        others = np.arange(count)[:, None] != sample
        self.chance = max(float((ratios[others] < ALIKE).mean()), 0.01)

    def _ratios(self, step: int) -> NDArray[np.float64]:
        """Return each image's distance to the one `step` places on, as a share of the typical."""
        gaps = _distances(self.thumbnails[:-step], self.thumbnails[step:])
        return np.asarray(gaps / np.minimum(self.typical[:-step], self.typical[step:]))

    def links(self) -> Iterator[tuple[int, int]]:
        """Yield the neighbours that belong to one sequence."""
        count = len(self.series)
        in_series = np.array([a == b for a, b in pairwise(self.series)])
        alike = self._ratios(1) < np.where(in_series, ALIKE, VERY_ALIKE)
        series = _stretches(in_series)
        # The images of such a series may be alike only because they share a camera or a site.
        doubtful = [
            (start, end)
            for start, end in series
            if end - start >= LONG_SERIES and not self._is_one_recording(start, end)
        ]
        counted = in_series.copy() if in_series.mean() > 0.5 else np.ones_like(alike)
        for start, end in doubtful:
            counted[start:end] = False
        scenes = _stretches(alike & counted)
        is_video = self._is_above_chance(alike[counted], IN_A_CLASS) and (
            len(scenes) >= MANY_SCENES or any(self._is_one_recording(*scene) for scene in scenes)
        )
        linked = alike & is_video
        if is_video:  # One odd frame, such as a flash, does not end a sequence.
            bridged = (self._ratios(2) < ALIKE) & in_series[:-1] & in_series[1:]
            linked[:-1] |= bridged
            linked[1:] |= bridged
        for start, end in _stretches(alike):
            is_unlikely = count * self.chance ** (end - start) < SIGNIFICANCE
            linked[start:end] |= is_unlikely and self._is_one_recording(start, end)
        for start, end in series:
            own = alike[start:end]
            if end - start < MOST_OF_A_CLASS * count and own.mean() >= IN_A_SERIES:
                stands_out = self._is_above_chance(own, 0) and self._is_one_recording(start, end)
                linked[start:end] |= is_video or stands_out
        return ((place, place + 1) for place in np.flatnonzero(linked).tolist())

    def _is_above_chance(self, alike: NDArray[np.bool_], least_share: float) -> bool:
        if not alike.any() or alike.mean() < least_share:
            return False
        return bool(bdtrc(alike.sum() - 1, len(alike), self.chance) < SIGNIFICANCE)

    def _is_one_recording(self, start: int, end: int) -> bool:
        """Return whether some images change gradually, or else show one still scene throughout."""
        frames = self.thumbnails[start : end + 1]
        steps = _distances(frames[:-1], frames[1:])
        leaps = _distances(frames, np.roll(frames, len(frames) // 2, axis=0))
        pixels = colours(frames[:SAMPLE])
        contrast = np.abs(pixels - pixels.mean(axis=(1, 2), keepdims=True)).mean()
        step = np.median(steps)
        return bool(step < GRADUAL * np.median(leaps) or step < STILL * contrast)


def _stretches(flags: NDArray[np.bool_]) -> list[tuple[int, int]]:
    """Return where each stretch of true flags starts and ends."""
    edges = np.flatnonzero(np.diff(np.r_[False, flags, False])).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def _across_classes(
    photos: Sequence[Photo], thumbnails: Thumbnails, close: dict[int, float]
) -> Iterator[tuple[int, int]]:
    """Join the parts of a video whose frames have different labels.

    `close` holds the images that are in a sequence, each with the distance that counts as alike.
    """
    files = {place: posixpath.basename(photos[place].id) for place in close}
    series = defaultdict(list)
    for place in sorted(close, key=lambda place: _by_number(files[place])):
        series[_series(files[place])].append(place)
    for places in series.values():
        if len({files[place] for place in places}) < len(places):  # Each class counts for itself.
            continue
        for first, second in pairwise(places):
            if photos[first].label != photos[second].label:
                (gap,) = _distances(thumbnails[[first]], thumbnails[[second]])
                if gap < min(close[first], close[second]):
                    yield first, second
