"""Images that must not be on both sides of a split: duplicates, and the frames of one sequence."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shapebias.data.splits.augmented import COPIES_OF
from shapebias.data.splits.duplicates import Pair, Thumbnails, connected, find_duplicates
from shapebias.data.splits.partition import Sample
from shapebias.data.splits.sequences import find_sequences


class Images(NamedTuple):
    """Labelled images, each with its row of `thumbnails`."""

    samples: Sequence[Sample]
    thumbnails: Thumbnails

    def only(self, places: Sequence[int]) -> "Images":
        return Images([self.samples[place] for place in places], self.thumbnails[list(places)])


class Match(NamedTuple):
    """The image of another set that an image is related to."""

    sample: Sample
    is_copy: bool  # Otherwise the two are in one sequence.


class Related:
    """The duplicates and the sequences in one set of images, by position."""

    def __init__(self, images: Images) -> None:
        self.images, self.samples = images, images.samples

    @cached_property
    def duplicates(self) -> list[Pair]:
        return find_duplicates(self.images.thumbnails)

    @cached_property
    def sequences(self) -> list[list[int]]:
        """Images whose group the user has named are not searched, as the user knows better."""
        places = [
            place
            for place, sample in enumerate(self.samples)
            if not sample.group or sample.group.startswith(COPIES_OF)
        ]
        return [[places[n] for n in found] for found in find_sequences(*self.images.only(places))]

    @cached_property
    def first_copy(self) -> list[int]:
        """For each image, the position of the first of its copies, which may be its own."""
        return connected(len(self.samples), self.duplicates)

    @cached_property
    def first_in_group(self) -> list[int]:
        """For each image, the first position in its group of duplicates and sequences."""
        links = [(first, other) for first, *others in self.sequences for other in others]
        return connected(len(self.samples), [*self.duplicates, *links])

    def groups(self) -> list[list[str]]:
        """Return the ids in each group of two images or more."""
        members = defaultdict(list)
        for key, unit in self.group_ids().items():
            members[unit].append(key)
        return sorted(sorted(ids) for ids in members.values() if len(ids) > 1)

    def group_ids(self, known: Mapping[str, str] | None = None) -> dict[str, str]:
        """Return a name for each image's group, by id. Named groups count too, and `known` ones."""
        named: dict[tuple[int, str], int] = {}
        links = list(enumerate(self.first_in_group))
        links += [
            (named.setdefault((kind, name), place), place)
            for place, sample in enumerate(self.samples)
            for kind, name in enumerate((sample.group.casefold(), (known or {}).get(sample.id)))
            if name
        ]
        firsts = connected(len(self.samples), links)
        return {
            sample.id: self.samples[n].id for sample, n in zip(self.samples, firsts, strict=True)
        }

    def matches(self, seen: Sequence[int]) -> dict[int, Match]:
        """Return every other position that is related to one of those in `seen`."""
        found: dict[int, Match] = {}
        for firsts, is_copy in ((self.first_in_group, False), (self.first_copy, True)):
            known = {firsts[place]: self.samples[place] for place in reversed(seen)}
            found |= {n: Match(known[f], is_copy) for n, f in enumerate(firsts) if f in known}
        own = set(seen)
        return {place: match for place, match in found.items() if place not in own}

    def repeats(self) -> Iterator[tuple[Sample, Sample, bool]]:
        """Yield each image that a test set should not count, with a copy of it.

        The third value tells whether the copies have different labels. Then none of them counts,
        and otherwise the first does.
        """
        copies = defaultdict(list)
        for sample, first in zip(self.samples, self.first_copy, strict=True):
            copies[first].append(sample)
        for samples in copies.values():
            for sample in samples:
                if other := next((p for p in samples if p.label != sample.label), None):
                    yield sample, other, True
                elif sample is not samples[0]:
                    yield sample, samples[0], False


def matches_in(seen: Images, new: Images, with_sequences: bool = True) -> dict[str, Match]:
    """Return, by path, the new images that are related to an image that a model has seen."""
    # With these folders, names that both sets use are taken for separate numberings.
    samples = [
        sample._replace(id=f"{folder}/{sample.id}", group="" if with_sequences else "named")
        for folder, images in (("train", seen), ("test", new))
        for sample in images.samples
    ]
    both = Related(Images(samples, np.vstack([seen.thumbnails, new.thumbnails])))
    return {samples[n].path: match for n, match in both.matches(range(len(seen.samples))).items()}
