"""Sequences, such as video frames: similar images with consecutive names.

The images of a class are sorted by name. Two neighbours count as alike if their thumbnails are far
closer to each other than to the rest of the class. That can also happen by chance, so it is
evidence only if it is more frequent among neighbours than among random pairs. A series is a set of
files whose names differ only in a frame number.
"""

import posixpath
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import scipy  # Its submodules are slow to import, and load on first use.
from numpy.typing import NDArray

from shapebias.common.grouping import group_by
from shapebias.data.io.names import by_number
from shapebias.data.layouts.labelled import split_named
from shapebias.data.splits.augmented import own_name
from shapebias.data.splits.duplicates import COLOUR_BYTES, Thumbnails, colours
from shapebias.data.splits.partition import Sample, connected, repeated

# Two images are alike, or very alike, if their distance is under this share of the typical distance
# to the other images of their class.
ALIKE, VERY_ALIKE = 0.5, 0.25
# Typical distances and the chance rate are estimated from this many images of a class.
REFERENCE_IMAGES = 128
# Limits on the p-value. The weak one applies once some class is known to be video.
SIGNIFICANCE, WEAK_SIGNIFICANCE = 1e-4, 0.02
# These shares of neighbours must be alike for a class to count as mostly video, and for a series to
# count as one video.
MIN_CLASS_SHARE, MIN_SERIES_SHARE = 0.25, 0.4
# A series with more than this share of its class is only a numbering, and may hold several videos.
MAX_SERIES_SHARE = 0.75
MAX_CUT_SHARE = 0.4  # Short scenes in a row are one video only up to this share of the numbering.
LONG_SERIES = 12
# Fewer stretches of similar images than this may only be batches from different sources.
MANY_SCENES = 4
# In one recording, the difference between neighbours is under the first share of the difference
# between distant frames, or under the second share of a frame's own contrast.
GRADUAL, STILL = 0.7, 0.3
# Frames this far apart count as distant. Images much further apart may come from another batch.
DISTANT_LAG = 10
# A time such as `12-30-05` in a file name is read as one frame number.
TIME_OF_DAY = re.compile(r"(?<!\d)([0-2]\d)[-_:.]([0-5]\d)[-_:.]([0-5]\d)(?=\D*$)")
# Images that differ by less than this, out of 255, show the same setting. Two unrelated images
# differ by about 60.
SAME_SETTING = 35


def find_sequences(samples: Sequence[Sample], thumbnails: Thumbnails) -> list[list[int]]:
    by_label = group_by(range(len(samples)), lambda row: samples[row].label)
    classes = []
    for rows in (rows for rows in by_label.values() if len(rows) >= 4):
        names = _names([samples[row].id for row in rows])
        keys = (map(by_number, _series(names)), map(by_number, names))
        series, _, ordered = map(list, zip(*sorted(zip(*keys, rows, strict=True)), strict=True))
        classes.append((ordered, _OneClass(series, thumbnails[ordered])))
    has_video = any(images.is_video(is_expected=False) for _, images in classes)
    links: list[tuple[int, int]] = []
    close: dict[int, float] = {}
    for rows, images in classes:
        for first, second in images.links(images.is_video(is_expected=has_video)):
            links.append((rows[first], rows[second]))
            close |= {rows[n]: ALIKE * images.typical[n] for n in (first, second)}
    links += _across_classes(samples, thumbnails, close)
    return repeated(connected(len(samples), links))


def _names(ids: Sequence[str]) -> list[str]:
    """Drop folders like `train`, as a video may span them, unless each has its own numbering."""
    short = ["/".join(part for part in key.split("/") if not split_named(part)) for key in ids]
    return short if len(set(short)) > 0.9 * len(short) else list(ids)


def _series(names: Sequence[str]) -> list[str]:
    """Return each name's series. The frame number is the last number that varies."""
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
    """Return the mean absolute colour difference between corresponding thumbnails, out of 255."""
    one, other = first[:, :COLOUR_BYTES], second[:, :COLOUR_BYTES]
    return np.asarray((np.maximum(one, other) - np.minimum(one, other)).mean(axis=1))


class _OneClass:
    """The video frames among one class's images, which are sorted by name."""

    def __init__(self, series: Sequence[object], thumbnails: Thumbnails) -> None:
        self.thumbnails, count = thumbnails, len(series)
        reference = np.random.RandomState(0).permutation(count)[:REFERENCE_IMAGES]
        pixels = thumbnails[:, :COLOUR_BYTES]
        parts = np.split(pixels, range(4096, count, 4096))
        cdist = scipy.spatial.distance.cdist
        distances = np.vstack([cdist(part, pixels[reference], "cityblock") for part in parts])
        distances /= COLOUR_BYTES
        # The quantile is just above the median, so that in a class of two videos it is a distance
        # to the other video.
        self.typical = np.quantile(distances, 0.6, axis=1) + 1e-6
        ratios = distances / np.minimum(self.typical[:, None], self.typical[reference])
        others = np.arange(count)[:, None] != reference
        self.chance = max(float((ratios[others] < ALIKE).mean()), 0.01)
        # These two arrays hold one flag for each pair of consecutive images.
        self.in_series = np.array([a == b for a, b in pairwise(series)])
        self.alike = self._ratios(1) < np.where(self.in_series, ALIKE, VERY_ALIKE)

    def _gaps(self, step: int) -> NDArray[np.float64]:
        """Return each image's colour difference from the one `step` places later by name."""
        return _distances(self.thumbnails[:-step], self.thumbnails[step:])

    def _ratios(self, step: int) -> NDArray[np.float64]:
        """Return `_gaps` as shares of the typical difference within the class."""
        return np.asarray(self._gaps(step) / np.minimum(self.typical[:-step], self.typical[step:]))

    def is_video(self, is_expected: bool) -> bool:
        """Return whether much of the class is video. The test is laxer if video `is_expected`."""
        counted = self.in_series.copy() if self.in_series.mean() > 0.5 else np.ones_like(self.alike)
        if is_expected:
            return self._is_above_chance(self.alike[counted], MIN_CLASS_SHARE, WEAK_SIGNIFICANCE)
        for start, end in _stretches(self.in_series):
            # The images of such a series may be alike only because they share a camera or a site.
            if end - start >= LONG_SERIES and not self._is_one_recording(start, end):
                counted[start:end] = False
        scenes = _stretches(self.alike & counted)
        return self._is_above_chance(self.alike[counted], MIN_CLASS_SHARE) and (
            len(scenes) >= MANY_SCENES or any(self._is_one_recording(*scene) for scene in scenes)
        )

    def links(self, is_video: bool) -> Iterator[tuple[int, int]]:
        """Yield the index pairs of consecutive images that are from one video or sequence."""
        count, in_series, alike = len(self.alike) + 1, self.in_series, self.alike
        linked = alike & is_video
        if is_video:
            # A video continues while its setting stays the same, even past one odd frame such as a
            # flash.
            linked |= in_series & (self._gaps(1) < SAME_SETTING)
            bridged = (self._ratios(2) < ALIKE) | (self._gaps(2) < SAME_SETTING)
            bridged &= in_series[:-1] & in_series[1:]
            linked[:-1] |= bridged
            linked[1:] |= bridged
        for start, end in _stretches(alike):
            is_unlikely = count * self.chance ** (end - start) < SIGNIFICANCE
            linked[start:end] |= is_unlikely and self._is_one_recording(start, end)
        for start, end in _stretches(in_series):
            if end - start >= MAX_SERIES_SHARE * count:
                if is_video:
                    self._join_short_scenes(linked[start:end], self._gaps(1)[start:end])
            elif is_video:
                linked[start:end] |= linked[start:end].mean() >= MIN_SERIES_SHARE
            elif self._is_above_chance(alike[start:end], MIN_SERIES_SHARE):
                linked[start:end] |= self._is_one_recording(start, end)
        return ((position, position + 1) for position in np.flatnonzero(linked).tolist())

    @staticmethod
    def _join_short_scenes(linked: NDArray[np.bool_], gaps: NDArray[np.float64]) -> None:
        """Link the short scenes of a running counter, which are probably the cuts of one video.

        A scene is short if it has under half the frames of the usual one. Short scenes in a row are
        joined, and if they are still short, they join the neighbour that they resemble more.
        """
        cuts = np.flatnonzero(~linked)
        lengths = np.diff(np.r_[-1, cuts, len(linked)])
        short = np.median(np.repeat(lengths, lengths)) / 2
        for start, end in _stretches(lengths < short):
            frames = lengths[start:end].sum()
            # Single images are photos, and a long row of short scenes is a row of separate bursts.
            if frames < 2 * (end - start) or frames > MAX_CUT_SHARE * len(linked):
                continue
            linked[cuts[start : end - 1]] = True
            if frames < short:
                ends = cuts[max(0, start - 1) : end][[0, -1]]
                linked[min(ends, key=lambda cut: (linked[cut], gaps[cut]))] = True

    def _is_above_chance(
        self, alike: NDArray[np.bool_], min_share: float, significance: float = SIGNIFICANCE
    ) -> bool:
        """Return whether `min_share` of the pairs are alike, beyond chance in a binomial test."""
        if not alike.any() or alike.mean() < min_share:
            return False
        return bool(scipy.special.bdtrc(alike.sum() - 1, len(alike), self.chance) < significance)

    def _is_one_recording(self, start: int, end: int) -> bool:
        """Return whether some images change gradually, or all show the same still scene."""
        frames = self.thumbnails[start : end + 1]
        steps = _distances(frames[:-1], frames[1:])
        lag = min(DISTANT_LAG, (len(frames) + 1) // 2)
        distant = _distances(frames[:-lag], frames[lag:])
        pixels = colours(frames[:REFERENCE_IMAGES])
        contrast = np.abs(pixels - pixels.mean(axis=(1, 2), keepdims=True)).mean()
        step = np.median(steps)
        return bool(step < GRADUAL * np.median(distant) or step < STILL * contrast)


def _stretches(flags: NDArray[np.bool_]) -> list[tuple[int, int]]:
    """Return the start and the exclusive end of each run of true values in a boolean array."""
    edges = np.flatnonzero(np.diff(np.r_[False, flags, False])).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def _across_classes(
    samples: Sequence[Sample], thumbnails: Thumbnails, close: dict[int, float]
) -> Iterator[tuple[int, int]]:
    """Yield the pairs of consecutive video frames that have different labels.

    `close` maps each known frame to the distance under which another image counts as alike.
    """
    files = {row: posixpath.basename(samples[row].id) for row in close}
    ordered = sorted(close, key=lambda row: by_number(files[row]))
    series = dict(zip(ordered, _series([files[row] for row in ordered]), strict=True))
    for rows in group_by(ordered, lambda row: series[row]).values():
        # File names repeat, so each class is numbered separately.
        if len({files[row] for row in rows}) < len(rows):
            continue
        for first, second in pairwise(rows):
            if samples[first].label != samples[second].label:
                (gap,) = _distances(thumbnails[[first]], thumbnails[[second]])
                if gap < min(close[first], close[second]):
                    yield first, second
