"""This module groups the images that must share a split: duplicates, and frames of one video."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shapebias.common.grouping import group_by
from shapebias.data.splits.augmented import COPIES_OF
from shapebias.data.splits.duplicates import Pair, Thumbnails, find_duplicates
from shapebias.data.splits.partition import Sample, connected
from shapebias.data.splits.sequences import find_sequences


class Images(NamedTuple):
    """This holds labelled images, with one row of `thumbnails` for each."""

    samples: Sequence[Sample]
    thumbnails: Thumbnails

    def only(self, positions: Sequence[int]) -> "Images":
        """Return the images at the given positions."""
        if list(positions) == list(range(len(self.samples))):  # A copy would double the memory.
            return self
        return Images([self.samples[n] for n in positions], self.thumbnails[list(positions)])


class Match(NamedTuple):
    """A `Match` holds an image that another image was found to copy, or to share a video with."""

    sample: Sample
    is_copy: bool  # If this is false, the two images are frames of one sequence.


class Related:
    """This class finds the duplicates and the sequences (such as video frames) in a set of images.

    Images are referred to by their positions in the set.
    """

    def __init__(self, images: Images) -> None:
        self.images, self.samples = images, images.samples

    @cached_property
    def duplicates(self) -> list[Pair]:
        return find_duplicates(self.images.thumbnails)

    @cached_property
    def sequences(self) -> list[list[int]]:
        """Return the positions of the images in each sequence, such as the frames of a video.

        Images to which the user has given a group are not searched, since that group is more
        reliable.
        """
        rows = [
            row
            for row, sample in enumerate(self.samples)
            if not sample.group or sample.group.startswith(COPIES_OF)
        ]
        return [[rows[n] for n in found] for found in find_sequences(*self.images.only(rows))]

    @cached_property
    def first_copy(self) -> list[int]:
        """Return for each image the lowest index among itself and its duplicates."""
        return connected(len(self.samples), self.duplicates)

    @cached_property
    def first_in_group(self) -> list[int]:
        """Return for each image the lowest index in its group of duplicates and video frames."""
        links = [(first, other) for first, *others in self.sequences for other in others]
        return connected(len(self.samples), [*self.duplicates, *links])

    def groups(self) -> list[list[str]]:
        """Return the image ids in each group of two or more related images, such as duplicates."""
        group_ids = self.group_ids()
        members = group_by(group_ids, lambda key: group_ids[key])
        return sorted(sorted(ids) for ids in members.values() if len(ids) > 1)

    def group_ids(self, known: Mapping[str, str] | None = None) -> dict[str, str]:
        """Map each image id to the id of the first image in its group of related images.

        Images are related if they are duplicates or frames of one video. They are also related if
        they have the same `group` field, or the same group name in `known`.
        """
        named: dict[tuple[int, str], int] = {}
        links = list(enumerate(self.first_in_group))
        links += [
            (named.setdefault((kind, name), position), position)
            for position, sample in enumerate(self.samples)
            for kind, name in enumerate((sample.group.casefold(), (known or {}).get(sample.id)))
            if name
        ]
        firsts = connected(len(self.samples), links)
        return {
            sample.id: self.samples[n].id for sample, n in zip(self.samples, firsts, strict=True)
        }

    def matches(self, seen: Sequence[int]) -> dict[int, Match]:
        """Find the images that duplicate an image in `seen`, or come from the same video as one.

        `seen` and the keys of the result are indices into this set of images. The images in `seen`
        are not returned themselves.
        """
        found: dict[int, Match] = {}
        for firsts, is_copy in ((self.first_in_group, False), (self.first_copy, True)):
            known = {firsts[position]: self.samples[position] for position in reversed(seen)}
            found |= {n: Match(known[f], is_copy) for n, f in enumerate(firsts) if f in known}
        own = set(seen)
        return {position: match for position, match in found.items() if position not in own}

    def repeats(self) -> Iterator[tuple[Sample, Sample, bool]]:
        """Yield each duplicate that should be removed from a test set, with one of its copies.

        A third value says whether the copies have different labels. If they do, all of them should
        be removed. Otherwise the first copy stays.
        """
        for positions in group_by(range(len(self.samples)), lambda n: self.first_copy[n]).values():
            samples = [self.samples[n] for n in positions]
            for sample in samples:
                if other := next((p for p in samples if p.label != sample.label), None):
                    yield sample, other, True
                elif sample is not samples[0]:
                    yield sample, samples[0], False


def matches_in(seen: Images, new: Images, with_sequences: bool = True) -> dict[str, Match]:
    """Find the images in `new` that duplicate an image in `seen`, or come from the same video.

    The result maps the path of each such image to its match.
    """
    # With these folder prefixes, a file name that occurs in both sets is taken as a sign that the
    # sets are numbered separately.
    samples = [
        sample._replace(id=f"{folder}/{sample.id}", group="" if with_sequences else "named")
        for folder, images in (("train", seen), ("test", new))
        for sample in images.samples
    ]
    both = Related(Images(samples, np.vstack([seen.thumbnails, new.thumbnails])))
    return {samples[n].path: match for n, match in both.matches(range(len(seen.samples))).items()}
