"""This module lists a dataset's duplicates, and finds test images that are also in training.

It does the same for validation images.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from shapebias.common.grouping import group_by
from shapebias.data.splits.partition import Sample
from shapebias.data.splits.related import Related

KINDS = IDENTICAL, SIMILAR, TURNED = "identical", "near-identical", "flipped or turned"


class DuplicatePair(NamedTuple):
    """A `DuplicatePair` holds two images that are copies, and says how closely they match."""

    kind: str
    first: Sample
    second: Sample

    @property
    def conflict(self) -> bool:
        """Return whether the two copies have different labels."""
        return self.first.label != self.second.label


def duplicate_pairs(related: Related, splits: Mapping[str, str]) -> Iterator[DuplicatePair]:
    """Yield the pairs of identical, near-identical, and flipped or rotated images in a dataset.

    If several images are identical, one of them is paired with each of the others. A training image
    is chosen for that role if there is one.
    """
    samples = related.samples
    train_first = sorted(samples, key=lambda sample: splits[sample.id] != "train")
    same = group_by(train_first, lambda sample: sample.pixels or sample.sha256)
    for first, *others in same.values():
        yield from (DuplicatePair(IDENTICAL, first, other) for other in others)
    for a, b, is_turned in related.duplicates:
        if len({sample.pixels or sample.sha256 for sample in (samples[a], samples[b])}) > 1:
            yield DuplicatePair(TURNED if is_turned else SIMILAR, samples[a], samples[b])


def leaked(
    pairs: list[DuplicatePair], splits: Mapping[str, str], split: str
) -> dict[str, set[str]]:
    """Return the ids of a split's images that have a duplicate in the training set.

    The ids are grouped by the kind of duplicate: identical, near-identical, or flipped or rotated.
    Each id is listed only under the first of these kinds that applies.
    """
    found: dict[str, set[str]] = {kind: set() for kind in KINDS}
    for kind, first, second in pairs:
        for one, other in ((first, second), (second, first)):
            if (splits[one.id], splits[other.id]) == (split, "train"):
                found[kind].add(one.id)
    found[SIMILAR] -= found[IDENTICAL]
    found[TURNED] -= found[IDENTICAL] | found[SIMILAR]
    return found
