"""Duplicates in a dataset, and those that cross from training into a held-out split."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from shapebias.data.splits.partition import Sample
from shapebias.data.splits.related import Related

KINDS = IDENTICAL, SIMILAR, TURNED = "identical", "near-identical", "flipped or turned"


class DuplicatePair(NamedTuple):
    kind: str
    first: Sample
    second: Sample

    @property
    def conflict(self) -> bool:
        return self.first.label != self.second.label


def duplicate_pairs(related: Related, splits: Mapping[str, str]) -> Iterator[DuplicatePair]:
    """Each identical image is paired with the first of its kind, a training image if any is."""
    same, samples = defaultdict(list), related.samples
    for sample in sorted(samples, key=lambda sample: splits[sample.id] != "train"):
        same[sample.pixels or sample.sha256].append(sample)
    for first, *others in same.values():
        yield from (DuplicatePair(IDENTICAL, first, other) for other in others)
    for a, b, is_turned in related.duplicates:
        if len({sample.pixels or sample.sha256 for sample in (samples[a], samples[b])}) > 1:
            yield DuplicatePair(TURNED if is_turned else SIMILAR, samples[a], samples[b])


def leaked(
    twins: list[DuplicatePair], splits: Mapping[str, str], split: str
) -> dict[str, set[str]]:
    """Return the ids in a split that have a duplicate in training, by the closest kind."""
    found: dict[str, set[str]] = {kind: set() for kind in KINDS}
    for kind, first, second in twins:
        for one, other in ((first, second), (second, first)):
            if (splits[one.id], splits[other.id]) == (split, "train"):
                found[kind].add(one.id)
    found[SIMILAR] -= found[IDENTICAL]
    found[TURNED] -= found[IDENTICAL] | found[SIMILAR]
    return found
