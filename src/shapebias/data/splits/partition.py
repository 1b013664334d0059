"""A dataset's splits as its study asks for them: plain, by group, or the dataset's own."""

import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shapebias.common.errors import UserError, first_few
from shapebias.common.hashing import digest
from shapebias.data.splits.stratified import SPLITS, check_classes, split_images
from shapebias.spec.specs import SplitSpec

VIDEO = re.compile(r"[ _-]*\(?\d*\)?\.\w+$")  # what follows the video's name in a frame's


class Sample(NamedTuple):
    id: str
    path: str
    label: str
    group: str  # from a label table, or empty
    official: str  # the dataset's own split, or empty
    sha256: str
    pixels: str = ""  # a digest of the decoded picture
    width: int = 0
    height: int = 0


@dataclass(frozen=True)
class Partition:
    splits: dict[str, str]  # by id
    group_ids: dict[str, str]  # by id: the first id of the images that were kept together


def group_of(sample: Sample, spec: SplitSpec) -> str:
    if spec.mode == "video":
        return VIDEO.sub("", posixpath.basename(sample.id)) or posixpath.dirname(sample.id)
    if not spec.group_pattern:
        return sample.group.casefold()  # `P1` and `p1` are safer together
    if not ((match := re.search(spec.group_pattern, sample.path)) and match[1]):
        raise UserError(f"`group_pattern` finds no group in {sample.path}.")
    return match[1]


def with_groups(
    samples: Iterable[Sample], spec: SplitSpec, subjects: Mapping[str, str]
) -> list[Sample]:
    """Return the images, each with its subject, such as a patient, or else this split's group."""
    known = {} if spec.group_pattern else subjects
    return [p._replace(group=known.get(p.path) or group_of(p, spec)) for p in samples]


def digest_of_groups(groups: Sequence[Sequence[str]]) -> str | None:
    return digest(groups)[:16] if groups else None


def pairs_in(groups: Iterable[Sequence[str]]) -> list[tuple[str, str]]:
    return [(first, other) for first, *others in groups for other in others]


def partition(
    samples: Sequence[Sample],
    spec: SplitSpec,
    twins: Iterable[tuple[str, str]] = (),
    kept: Mapping[str, str] | None = None,
) -> Partition:
    """`twins` are further pairs that stay together, and `kept` the places that are settled."""
    labels = {sample.id: sample.label for sample in samples}
    check_classes(labels.values())
    if spec.mode == "plain":
        return Partition(split_images(labels, spec.seed, kept=kept), {key: key for key in labels})
    group_ids = _units(samples, spec, twins)
    if spec.mode == "official":
        splits = _official(samples, spec.seed, group_ids)
        advice = "The dataset's own split cannot be used; try `split: grouped`."
    else:
        splits = split_images(labels, spec.seed, group_ids, kept=kept)
        count = len(set(group_ids.values()))
        advice = f"Groups and identical images leave only {count} groups to place."
    if empty := set(SPLITS) - set(splits.values()):
        raise UserError(f"No image is left for {' or '.join(sorted(empty))}. {advice}")
    trained = {labels[key] for key, split in splits.items() if split == "train"}
    if untrained := set(labels.values()) - trained:
        raise UserError(f"The class {first_few(untrained)} has no training image. {advice}")
    return Partition(splits, group_ids)


def _units(
    samples: Sequence[Sample], spec: SplitSpec, pairs: Iterable[tuple[str, str]]
) -> dict[str, str]:
    from scipy.sparse import coo_array, csgraph  # slow to import, and the paper's split needs none

    ids = sorted(sample.id for sample in samples)
    places = {key: place for place, key in enumerate(ids)}
    firsts: dict[tuple[str, str], str] = {}
    shared = [
        (firsts.setdefault((kind, value), sample.id), sample.id)
        for sample in samples
        for kind, value in (
            ("group", group_of(sample, spec)),
            ("same", sample.pixels or sample.sha256),
        )
        if value
    ]
    links = np.array([(places[a], places[b]) for a, b in (*shared, *pairs)], int).reshape(-1, 2)
    graph = coo_array((np.ones(len(links)), tuple(links.T)), shape=(len(ids), len(ids)))
    components = csgraph.connected_components(graph, directed=False)[1].tolist()
    leaders: dict[int, str] = {}
    return {key: leaders.setdefault(c, key) for key, c in zip(ids, components, strict=True)}


def _official(samples: Sequence[Sample], seed: int, group_ids: dict[str, str]) -> dict[str, str]:
    """Of only two splits, the held-out one is for test, and validation comes out of train."""
    if lacking := [sample.path for sample in samples if not sample.official]:
        raise UserError(
            f"`split: official` needs train, val or test for every image, from a folder above "
            f"it or from a `split_column`. There is none for {first_few(lacking)}."
        )
    splits = {sample.id: sample.official for sample in samples}
    if len(set(splits.values())) == len(SPLITS):
        return splits
    train = {sample.id: sample.label for sample in samples if sample.official == "train"}
    return dict.fromkeys(splits, "test") | split_images(train, seed, group_ids, with_test=False)
