"""Finding sequences, such as video frames: files that follow each other by name and look alike.

Two neighbours are alike if their thumbnails are far closer to each other than to the rest of their
class. That also happens by chance, so it counts only where it happens more often than among random
pairs of the class. A series is the files whose names differ only in a frame number.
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

from shapebias.data.layouts.labelled import split_named
from shapebias.data.splits.augmented import own_name
from shapebias.data.splits.duplicates import COLOUR_BYTES, Thumbnails, colours, connected
from shapebias.data.splits.partition import Sample

# These are shares of the distance from an image to a typical other one of its class.
ALIKE, VERY_ALIKE = 0.5, 0.25
SAMPLE = 128  # images of a class, from which the typical distances and the chance rate come
SIGNIFICANCE, SIGNIFICANCE_IF_EXPECTED = 1e-4, 0.02
# The least share of alike neighbours: in a class that is mostly video, and in one video's series.
IN_A_CLASS, IN_A_SERIES = 0.25, 0.4
MOST_OF_A_CLASS = 0.75  # A larger series is only a numbering, and may hold several videos.
LONG_SERIES = 12
MANY_SCENES = 4  # Fewer stretches of alike images may only be batches from other sources.
# In one recording, neighbours differ by less than these shares of how distant frames differ, or of
# a frame's own contrast.
GRADUAL, STILL = 0.7, 0.3
LEAP = 10  # Frames this far apart are distant. Images much further apart may be of another batch.
TIME_OF_DAY = re.compile(r"(?<!\d)([0-2]\d)[-_:.]([0-5]\d)[-_:.]([0-5]\d)(?=\D*$)")  # one number
SAME_SETTING = 35  # in colour levels. Two unrelated photos differ by about 60.


def find_sequences(samples: Sequence[Sample], thumbnails: Thumbnails) -> list[list[int]]:
    """Return the positions of the images in each sequence."""
    by_label = defaultdict(list)
    for place, sample in enumerate(samples):
        by_label[sample.label].append(place)
    classes = []
    for places in (places for places in by_label.values() if len(places) >= 4):
        names = _names([samples[place].id for place in places])
        keys = (map(_by_number, _series(names)), map(_by_number, names))
        series, _, ordered = map(list, zip(*sorted(zip(*keys, places, strict=True)), strict=True))
        classes.append((ordered, _OneClass(series, thumbnails[ordered])))
    has_video = any(images.is_video(is_expected=False) for _, images in classes)
    links: list[tuple[int, int]] = []
    close: dict[int, float] = {}
    for places, images in classes:
        for first, second in images.links(images.is_video(is_expected=has_video)):
            links.append((places[first], places[second]))
            close |= {places[n]: ALIKE * images.typical[n] for n in (first, second)}
    links += _across_classes(samples, thumbnails, close)
    sequences = defaultdict(list)
    for place, first in enumerate(connected(len(samples), links)):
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


def _series(names: Sequence[str]) -> list[str]:
    """Return each name without the last number that varies among names of the same form."""
    stems = (TIME_OF_DAY.sub(r"\1\2\3", own_name(posixpath.basename(name))) for name in names)
    parts = [re.split(r"([0-9]+)", stem) for stem in stems]
    forms = [(posixpath.dirname(n), *own[::2]) for n, own in zip(names, parts, strict=True)]
    firsts, frame = dict(zip(forms, parts, strict=True)), dict.fromkeys(forms, 0)
    for form, own in zip(forms, parts, strict=True):
        varying = (n for n in range(1, len(own), 2) if own[n] != firsts[form][n])
        frame[form] = max([frame[form], *varying])
    return [
        "/".join((form[0], "".join(own[: frame[form] or None]), "#".join(form[1:])))
        for form, own in zip(forms, parts, strict=True)
    ]


def _distances(first: Thumbnails, second: Thumbnails) -> NDArray[np.float64]:
    """Return the mean difference in colour levels between each two corresponding rows."""
    one, other = first[:, :COLOUR_BYTES], second[:, :COLOUR_BYTES]
    return np.asarray((np.maximum(one, other) - np.minimum(one, other)).mean(axis=1))


class _OneClass:
    """The images of one class, in the order of their names."""

    def __init__(self, series: Sequence[object], thumbnails: Thumbnails) -> None:
        self.thumbnails, count = thumbnails, len(series)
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
        # These two hold a flag for each image and the next.
        self.in_series = np.array([a == b for a, b in pairwise(series)])
        self.alike = self._ratios(1) < np.where(self.in_series, ALIKE, VERY_ALIKE)

    def _gaps(self, step: int) -> NDArray[np.float64]:
        return _distances(self.thumbnails[:-step], self.thumbnails[step:])

    def _ratios(self, step: int) -> NDArray[np.float64]:
        """Return each image's distance to the one `step` places on, as a share of the typical."""
        return np.asarray(self._gaps(step) / np.minimum(self.typical[:-step], self.typical[step:]))

    def is_video(self, is_expected: bool) -> bool:
        """Return whether much of the class is video. It takes less if another class clearly is."""
        counted = self.in_series.copy() if self.in_series.mean() > 0.5 else np.ones_like(self.alike)
        if is_expected:
            return self._is_above_chance(self.alike[counted], IN_A_CLASS, SIGNIFICANCE_IF_EXPECTED)
        for start, end in _stretches(self.in_series):
            # The images of such a series may be alike only because they share a camera or a site.
            if end - start >= LONG_SERIES and not self._is_one_recording(start, end):
                counted[start:end] = False
        scenes = _stretches(self.alike & counted)
        return self._is_above_chance(self.alike[counted], IN_A_CLASS) and (
            len(scenes) >= MANY_SCENES or any(self._is_one_recording(*scene) for scene in scenes)
        )

    def links(self, is_video: bool) -> Iterator[tuple[int, int]]:
        """Yield the neighbours that belong to one sequence."""
        count, in_series, alike = len(self.alike) + 1, self.in_series, self.alike
        linked = alike & is_video
        if is_video:
            # A video goes on while its setting stays, and also past one odd frame, such as a flash.
            linked |= in_series & (self._gaps(1) < SAME_SETTING)
            bridged = (self._ratios(2) < ALIKE) | (self._gaps(2) < SAME_SETTING)
            bridged &= in_series[:-1] & in_series[1:]
            linked[:-1] |= bridged
            linked[1:] |= bridged
        for start, end in _stretches(alike):
            is_unlikely = count * self.chance ** (end - start) < SIGNIFICANCE
            linked[start:end] |= is_unlikely and self._is_one_recording(start, end)
        for start, end in _stretches(in_series):
            if end - start >= MOST_OF_A_CLASS * count:
                continue
            if is_video:
                linked[start:end] |= linked[start:end].mean() >= IN_A_SERIES
            elif self._is_above_chance(alike[start:end], IN_A_SERIES):
                linked[start:end] |= self._is_one_recording(start, end)
        return ((place, place + 1) for place in np.flatnonzero(linked).tolist())

    def _is_above_chance(
        self, alike: NDArray[np.bool_], least_share: float, significance: float = SIGNIFICANCE
    ) -> bool:
        if not alike.any() or alike.mean() < least_share:
            return False
        return bool(bdtrc(alike.sum() - 1, len(alike), self.chance) < significance)

    def _is_one_recording(self, start: int, end: int) -> bool:
        """Return whether some images change gradually, or else show one still scene throughout."""
        frames = self.thumbnails[start : end + 1]
        steps = _distances(frames[:-1], frames[1:])
        leap = min(LEAP, (len(frames) + 1) // 2)
        leaps = _distances(frames[:-leap], frames[leap:])
        pixels = colours(frames[:SAMPLE])
        contrast = np.abs(pixels - pixels.mean(axis=(1, 2), keepdims=True)).mean()
        step = np.median(steps)
        return bool(step < GRADUAL * np.median(leaps) or step < STILL * contrast)


def _stretches(flags: NDArray[np.bool_]) -> list[tuple[int, int]]:
    """Return where each stretch of true flags starts and ends."""
    edges = np.flatnonzero(np.diff(np.r_[False, flags, False])).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def _across_classes(
    samples: Sequence[Sample], thumbnails: Thumbnails, close: dict[int, float]
) -> Iterator[tuple[int, int]]:
    """Join the parts of a video whose frames have different labels.

    `close` holds the images that are in a sequence, each with the distance that counts as alike.
    """
    files = {place: posixpath.basename(samples[place].id) for place in close}
    series = defaultdict(list)
    ordered = sorted(close, key=lambda place: _by_number(files[place]))
    for place, name in zip(ordered, _series([files[place] for place in ordered]), strict=True):
        series[name].append(place)
    for places in series.values():
        if len({files[place] for place in places}) < len(places):  # Each class counts for itself.
            continue
        for first, second in pairwise(places):
            if samples[first].label != samples[second].label:
                (gap,) = _distances(thumbnails[[first]], thumbnails[[second]])
                if gap < min(close[first], close[second]):
                    yield first, second
