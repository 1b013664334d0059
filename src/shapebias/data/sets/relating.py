"""Groups of related images: copies, frames of a video, and images with one identifier.

Each set is first searched by itself, so that adding a test set never changes a dataset's split.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, combinations, product
from typing import NamedTuple

import numpy as np

from shapebias.common.errors import UserError
from shapebias.common.grouping import group_by
from shapebias.common.parallel import ordered_map
from shapebias.data.io.images import decode, pixel_digest
from shapebias.data.sets.reading import Images
from shapebias.data.splits.augmented import COPIES_OF, named_copies
from shapebias.data.splits.duplicates import Pair, find_duplicates
from shapebias.data.splits.identifiers import (
    Identifier,
    Kind,
    bare,
    in_columns,
    in_paths,
    normalised,
)
from shapebias.data.splits.partition import Groups, Sample, connected, group_of, partition, repeated
from shapebias.data.splits.sequences import find_sequences
from shapebias.data.splits.stratified import SHARES, split_images
from shapebias.spec.config.datasets import ImageKeys
from shapebias.spec.specs import SplitSpec

COPIES, SEQUENCES = "copies of one image", "sequences such as video frames"
DECLARED = "the images of each declared group"
NEAR = 0.1  # An optional identifier may move the share of a class in a split by this much.
PAINTINGS = "paintings"  # This set is only searched for copies of other sets' images.


class Link(NamedTuple):
    why: str  # This completes "We kept together ...".
    groups: Groups


class Collision(NamedTuple):
    """Two sets have the same ids, and nothing shows whether these mean the same thing."""

    title: str
    ids: int
    first: Sample
    second: Sample


class RelatedInSet:
    """The groups within one set. Images are referred to by their positions in `samples`.

    For a dataset, `split` and `kept` say how it will be split. Identifiers other than people,
    animals and recordings are joined only while that split stays near its usual shares.
    """

    def __init__(
        self,
        images: Images,
        keys: ImageKeys,
        split: SplitSpec | None = None,
        kept: Mapping[str, str] | None = None,
    ) -> None:
        self.images, self.split, self.kept = images, split, kept
        pairs = find_duplicates(images.thumbnails, search=keys.duplicates)
        self.samples = samples = _with_pixel_digests(images, pairs)
        identical = [p for p in pairs if samples[p.first].pixels == samples[p.second].pixels]
        self.duplicates = pairs if keys.duplicates else identical
        self.identifiers = _identifiers(images, keys)
        # An anonymiser's one patient id tells no images apart.
        varying = [one for one in self.identifiers if len(set(one.values.values())) > 1]
        self.joined = [one for one in varying if one.kind <= Kind.RECORDING]
        declared = [group_of(sample, split) if split else sample.group for sample in samples]
        named = {n for one in self.joined for group in one.groups for n in group}
        named |= {n for n, name in enumerate(declared) if name and not name.startswith(COPIES_OF)}
        # A known patient or video is more reliable than the images' likeness.
        rows = [n for n in range(len(samples)) if n not in named and keys.duplicates]
        thumbnails = images.thumbnails[rows] if len(rows) < len(samples) else images.thumbnails
        found = find_sequences([samples[n] for n in rows], thumbnails)
        self.sequences = [[rows[n] for n in frames] for frames in found]
        originals = named_copies({sample.path: sample.label for sample in samples})
        copies = repeated(originals.get(sample.path) for sample in samples)
        self.links: list[Link] = []
        self.firsts = list(range(len(samples)))  # The first image of each image's group.
        self._join(COPIES, [*(pair[:2] for pair in self.duplicates), *copies])
        for one in self.joined:
            self._join(f"images with the same id in {one.title}", one.groups)
        self._join(DECLARED, repeated(declared))
        self._join(SEQUENCES, self.sequences)
        self.divided: list[Identifier] = []  # These could not be kept together.
        for one in varying:
            if one.kind > Kind.RECORDING and (split or one.kind != Kind.SITE):
                firsts = self._with(one.groups)
                if firsts == self.firsts or self._fits(firsts, one.groups):
                    self._join(f"images with the same value in {one.title}", one.groups)
                    self.joined.append(one)
                else:
                    self.divided.append(one)

    def _with(self, groups: Groups) -> list[int]:
        return connected(len(self.samples), [*enumerate(self.firsts), *groups])

    def _join(self, why: str, groups: Groups) -> None:
        firsts = self._with(groups)
        if firsts != self.firsts:
            self.firsts = firsts
            self.links.append(Link(why, groups))

    def _fits(self, firsts: Sequence[int], new: Groups) -> bool:
        """Return whether a split of these groups has about the usual shares in its classes."""
        samples, groups = self.samples, self.ids_in(repeated(firsts))
        if not self.split:  # Labels must not decide which images become unlabelled target images.
            labels = dict.fromkeys((sample.id for sample in samples), "")
            splits = split_images(labels, 0, {key: ids[0] for ids in groups for key in ids})
            return _deviation(labels, splits) <= NEAR
        mode = "official" if self.split.mode == "official" else "grouped"
        spec = SplitSpec(seed=self.split.seed, mode=mode, group_pattern=None)
        try:
            splits = partition(samples, spec, groups, self.kept).splits
        except UserError:
            return False
        is_whole = all(len({splits[key] for key in ids}) == 1 for ids in self.ids_in(new))
        labels = {sample.id: sample.label for sample in samples}
        return is_whole and (mode == "official" or _deviation(labels, splits) <= NEAR)

    def ids_in(self, groups: Groups) -> list[list[str]]:
        """Return the image ids of each group, after joining the groups that share an image."""
        whole = repeated(connected(len(self.samples), groups))
        return sorted(sorted(self.samples[n].id for n in group) for group in whole)

    @property
    def groups(self) -> Groups:
        return [group for link in self.links for group in link.groups]


def _deviation(labels: Mapping[str, str], splits: Mapping[str, str]) -> float:
    """Return how far a class is from 64/16/20 in its worst split, as a mean over all images."""
    sizes, counts = Counter(labels.values()), Counter((labels[key], splits[key]) for key in labels)
    worst = (
        max(abs(counts[c, s] - share * n) for s, share in SHARES.items()) for c, n in sizes.items()
    )
    return sum(worst) / len(labels)


def _with_pixel_digests(images: Images, duplicates: Sequence[Pair]) -> list[Sample]:
    """Hash the pixels of the images that have duplicates, to tell which of them are identical."""
    paths = {images.samples[n].path for pair in duplicates for n in pair[:2]}
    digests = dict(ordered_map(lambda f: (f[0], pixel_digest(decode(f[1]()))), images.read(paths)))
    return [sample._replace(pixels=digests.get(sample.path, "")) for sample in images.samples]


def _identifiers(images: Images, keys: ImageKeys) -> list[Identifier]:
    """Return a set's identifiers, in the order in which they are joined."""
    samples, found = images.samples, []

    def add(title: str, kind: Kind, value_of: Callable[[str], str | None]) -> None:
        values = enumerate(value_of(sample.path) for sample in samples)
        found.append(Identifier(title, kind, {n: normalised(v) for n, v in values if v}))

    for (tag, values), kind in zip(images.tags.items(), Kind, strict=False):
        add(f"DICOM's {tag}", kind, values.get)
    if pattern := keys.group_pattern:
        add("`group_pattern`", Kind.INDIVIDUAL, lambda p: (re.search(pattern, p) or ("", ""))[1])

    def repeats_labels(cells: Mapping[str, str]) -> bool:
        pairs = ((cells.get(sample.path, sample.label), sample.label) for sample in samples)
        return all(keys.rename.get(cell, cell) == label for cell, label in pairs)

    columns = {title: own for title, own in images.columns.items() if not repeats_labels(own)}
    found += in_columns(samples, columns, keys.group_column)
    found += in_paths(samples, keys.rename)

    def holds_whole_classes(one: Identifier) -> bool:
        pairs = {(sample.label, one.values.get(n)) for n, sample in enumerate(samples)}
        return len(pairs) == len({label for label, _ in pairs})

    found = [one for one in found if one.kind <= Kind.RECORDING or not holds_whole_classes(one)]
    return sorted(found, key=lambda one: (one.kind, -len(one.groups), one.title))


class Related:
    """The groups across several sets. Images are referred to by their positions in `samples`.

    `outside` holds images that are not the study's own, but must not be scored either: the
    paintings, and each given model's training images.
    """

    def __init__(
        self,
        sets: Mapping[str, RelatedInSet],
        keys: ImageKeys,
        shares_ids: Callable[[str, str], bool | None] = lambda *_: False,
        outside: Mapping[str, Images] | None = None,
    ) -> None:
        self.sets = sets
        every = {name: own.images for name, own in sets.items()} | dict(outside or {})
        samples = {name: (sets.get(name) or images).samples for name, images in every.items()}
        self.samples = [s._replace(set=name) for name, own in samples.items() for s in own]
        sizes = list(map(len, samples.values()))
        self.starts = dict(zip(every, accumulate(sizes, initial=0), strict=False))
        self.count = sum(len(own.samples) for own in sets.values())  # The rest are outside.
        self.duplicates, self.links = list[Pair](), list[Sequence[int]]()
        for name, own in sets.items():
            start = self.starts[name]
            self.duplicates += (Pair(start + a, start + b, turn) for a, b, turn in own.duplicates)
            self.links += ([start + n for n in group] for group in own.groups)
        if len(every) > 1:
            thumbnails = np.vstack([images.thumbnails for images in every.values()])
            owners = np.repeat(range(len(every)), sizes)
            across = find_duplicates(thumbnails, owners, keys.duplicates)
            self.duplicates += across
            self.links += (pair[:2] for pair in across)
        for first, second in combinations([n for n in every if n != PAINTINGS], 2):
            if keys.duplicates and first in sets:
                self.links += self._sequences_across({n: every[n] for n in (first, second)})
        self.collisions: list[Collision] = []
        by_likeness = self.firsts(self.links)
        for first, second in combinations(sets, 2):
            is_shared = shares_ids(first, second)
            if is_shared is not False:
                self._join_ids(first, second, by_likeness, is_sure=bool(is_shared))

    def firsts(self, links: Iterable[Sequence[int]]) -> list[int]:
        """Return the first image in the group of each of the study's own images."""
        return connected(self.count, ([n for n in link if n < self.count] for link in links))

    def _sequences_across(self, two: Mapping[str, Images]) -> Iterator[list[int]]:
        """Yield the sequences that have frames in both sets, by their names and their likeness."""
        rows = [self.starts[n] + row for n, own in two.items() for row in range(len(own.samples))]
        samples = [self.samples[row] for row in rows]
        if not all(sample.label for sample in samples):  # Folders then mean nothing.
            samples = [s._replace(id=s.id.rpartition("/")[2], label="") for s in samples]
        # Under these folders, names that occur in both sets are taken as separate numberings.
        folders = dict(zip(two, ("train", "test"), strict=True))
        samples = [
            s._replace(id=f"{folders[s.set]}/{s.id}", label=s.label.casefold()) for s in samples
        ]
        for frames in find_sequences(samples, np.vstack([own.thumbnails for own in two.values()])):
            if len({samples[n].set for n in frames}) > 1:
                yield [rows[n] for n in frames]

    def _by_id(self, name: str, one: Identifier) -> dict[str, list[int]]:
        ids = {self.starts[name] + n: bare(value) for n, value in one.values.items()}
        return group_by(ids, ids.__getitem__)

    def _join_ids(self, first: str, second: str, by_likeness: Sequence[int], is_sure: bool) -> None:
        """Link the images of two sets that have the same id, and note any id that may be chance."""
        sets = self.sets[first], self.sets[second]
        for one, other in product(sets[0].identifiers, sets[1].identifiers):
            is_alike = max(one.kind, other.kind) <= Kind.RECORDING or one.title == other.title
            is_joined = any(
                each in own.joined and (each.kind <= Kind.RECORDING or each.groups)
                for each, own in zip((one, other), sets, strict=True)
            )
            if not (is_alike and is_joined and one.kind == other.kind != Kind.SITE):
                continue
            own, theirs = self._by_id(first, one), self._by_id(second, other)
            shared = [(own[value], theirs[value]) for value in own if value in theirs]
            self.links += ([*a, *b] for a, b in shared)
            group = by_likeness.__getitem__
            unproven = [(a[0], b[0]) for a, b in shared if not {*map(group, a)} & {*map(group, b)}]
            if not is_sure and 2 * len(unproven) > len(shared):
                examples = (self.samples[n] for n in unproven[0])
                self.collisions.append(Collision(one.title, len(shared), *examples))
