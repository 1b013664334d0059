"""This module assigns a dataset's images to the training, validation and test splits.

The split is random by image, random by group of related images, or the dataset's official one.
"""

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

# This matches what follows the video's name in a frame's file name.
FRAME_SUFFIX = re.compile(r"[ _-]*\(?\d*\)?\.\w+$")

Groups = Sequence[Sequence[int]]  # Each group holds the positions of related images.


class Sample(NamedTuple):
    """One image of a set, without its pixels."""

    id: str
    path: str
    label: str
    group: str  # This names the image's group, such as a patient from a label table, or is empty.
    official: str  # This is the split that the dataset's authors gave the image, or is empty.
    sha256: str
    pixels: str = ""  # This is a hash of the decoded pixels.
    width: int = 0
    height: int = 0
    # The remaining fields are filled in a study's table of images.
    set: str = ""
    role: str = ""
    unit: str = ""  # The id of the first image of those that the split kept together.
    cluster: str = ""  # The group across all sets, which counts as one observation in an interval.
    cause: str = ""  # Why the image is rejected, unused or not scored, if it is.
    detail: str = ""


@dataclass(frozen=True)
class Partition:
    """A `Partition` holds each image's split, and the group of related images that it is in."""

    splits: dict[str, str]  # This maps each image id to "train", "val" or "test".
    # This maps each image id to the first id of the group that was kept together.
    group_ids: dict[str, str]


def group_of(sample: Sample, spec: SplitSpec) -> str:
    """Return the name of an image's group, such as its video or patient, or "" if it has none."""
    if spec.mode == "video":
        return FRAME_SUFFIX.sub("", posixpath.basename(sample.id)) or posixpath.dirname(sample.id)
    if not spec.group_pattern:
        return sample.group.casefold()  # `P1` and `p1` may be one patient, so ignore case.
    if not ((match := re.search(spec.group_pattern, sample.path)) and match[1]):
        raise UserError(f"`group_pattern` finds no group in {sample.path}.")
    return match[1]


def digest_of_groups(groups: Sequence[Sequence[str]]) -> str | None:
    """Return a short hash of some groups of image ids, or None if there are no groups."""
    return digest(groups)[:16] if groups else None


def connected(count: int, groups: Iterable[Sequence[int]]) -> list[int]:
    """Join the groups that share a node, and return the lowest node in the group of each node."""
    from scipy.sparse import coo_array, csgraph  # This import is slow, and few jobs need it.

    links = np.array([(group[0], n) for group in groups for n in group[1:]], int).reshape(-1, 2)
    graph = coo_array((np.ones(len(links)), tuple(links.T)), shape=(count, count))
    components = csgraph.connected_components(graph, directed=False)[1].tolist()
    lowest: dict[int, int] = {}
    return [lowest.setdefault(component, position) for position, component in enumerate(components)]


def partition(
    samples: Sequence[Sample],
    spec: SplitSpec,
    groups: Iterable[Sequence[str]] = (),
    kept: Mapping[str, str] | None = None,
) -> Partition:
    """Assign every image to the training, validation or test split, by the settings in `spec`.

    `groups` holds further groups of image ids that must share a split. `kept` maps image ids to
    earlier splits, which those images must keep.
    """
    labels = {sample.id: sample.label for sample in samples}
    check_classes(labels.values())
    if spec.mode == "plain":
        return Partition(split_images(labels, spec.seed, kept=kept), {key: key for key in labels})
    group_ids = _group_ids(samples, spec, groups)
    if spec.mode == "official":
        splits = _official(samples, spec.seed, group_ids)
        advice = "The dataset's own split cannot be used; try `split: grouped`."
    else:
        splits = split_images(labels, spec.seed, group_ids, kept=kept)
        count = len(set(group_ids.values()))
        advice = f"With related and identical images kept together, there are only {count} groups."
    if empty := set(SPLITS) - set(splits.values()):
        raise UserError(f"No image is left for {' or '.join(sorted(empty))}. {advice}")
    trained = {labels[key] for key, split in splits.items() if split == "train"}
    if untrained := set(labels.values()) - trained:
        raise UserError(f"The class {first_few(untrained)} has no training image. {advice}")
    return Partition(splits, group_ids)


def _group_ids(
    samples: Sequence[Sample], spec: SplitSpec, groups: Iterable[Sequence[str]]
) -> dict[str, str]:
    """Group the images that must share a split, and map each image id to the first id of its group.

    Images are grouped if they have the same group name or identical pixels, or are in one of
    the `groups`.
    """
    ids = sorted(sample.id for sample in samples)
    rows = {key: row for row, key in enumerate(ids)}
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
    first_rows = connected(
        len(ids), ([rows[k] for k in g if k in rows] for g in (*shared, *groups))
    )
    return {key: ids[row] for key, row in zip(ids, first_rows, strict=True)}


def _official(samples: Sequence[Sample], seed: int, group_ids: dict[str, str]) -> dict[str, str]:
    """Return the split that the dataset's authors gave each image.

    If the dataset has only two splits, the second is the test set, and a validation set is taken
    out of the training set.
    """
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
