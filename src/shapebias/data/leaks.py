"""Duplicates in a dataset, and those that cross from training into a held-out split."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from shapebias.data.partition import Photo
from shapebias.data.related import Related

KINDS = IDENTICAL, SIMILAR, TURNED = "identical", "near-identical", "flipped or turned"


class Twins(NamedTuple):
    kind: str
    first: Photo
    second: Photo

    @property
    def conflict(self) -> bool:
        return self.first.label != self.second.label


def all_twins(related: Related, splits: Mapping[str, str]) -> Iterator[Twins]:
    """Each identical image is paired with the first of its kind, a training image if any is."""
    same, photos = defaultdict(list), related.photos
    for photo in sorted(photos, key=lambda photo: splits[photo.id] != "train"):
        same[photo.pixels or photo.sha256].append(photo)
    for first, *others in same.values():
        yield from (Twins(IDENTICAL, first, other) for other in others)
    for a, b, is_turned in related.duplicates:
        if len({photo.pixels or photo.sha256 for photo in (photos[a], photos[b])}) > 1:
            yield Twins(TURNED if is_turned else SIMILAR, photos[a], photos[b])


def leaked(twins: list[Twins], splits: Mapping[str, str], split: str) -> dict[str, set[str]]:
    """Return the ids in a split that have a duplicate in training, by the closest kind."""
    found: dict[str, set[str]] = {kind: set() for kind in KINDS}
    for kind, first, second in twins:
        for one, other in ((first, second), (second, first)):
            if (splits[one.id], splits[other.id]) == (split, "train"):
                found[kind].add(one.id)
    found[SIMILAR] -= found[IDENTICAL]
    found[TURNED] -= found[IDENTICAL] | found[SIMILAR]
    return found
