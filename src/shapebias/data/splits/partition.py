"""A dataset's split: random by image, random by group, or the dataset's official one."""

import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from shapebias.common.errors import UserError, first_few
from shapebias.common.grouping import group_by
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
    group: str  # such as a patient from a label table, or ""
    official: str  # the split that the dataset's authors gave it, or ""
    sha256: str
    pixels: str = ""  # a hash of the decoded pixels, if it has duplicates
    width: int = 0
    height: int = 0
    # The remaining fields are filled in a study's table of images.
    set: str = ""
    role: str = ""
    unit: str = ""  # The id of the first image of those that the split kept together.
    cluster: str = ""  # The group across all sets, which counts as one observation in an interval.
    cause: str = ""  # Why the image is rejected, unused or not scored, if it is.
    detail: str = ""


class Partition(NamedTuple):
    splits: dict[str, str]  # "train", "val" or "test", by image id
    group_ids: dict[str, str]  # the first id of the images that were kept together with it


def group_of(sample: Sample, spec: SplitSpec) -> str:
    if spec.mode == "video":
        return FRAME_SUFFIX.sub("", posixpath.basename(sample.id)) or posixpath.dirname(sample.id)
    if not spec.group_pattern:
        return sample.group.casefold()  # `P1` and `p1` may be one patient, so ignore case.
    match = re.search(spec.group_pattern, sample.path)
    if not (match and match[1]):
        raise UserError(f"`group_pattern` finds no group in {sample.path}.")
    return match[1]


def repeated(values: Iterable[str | int | None]) -> list[list[int]]:
    """Return the positions of each value that occurs more than once, other than "" and None."""
    listed = list(values)
    groups = group_by(range(len(listed)), listed.__getitem__)
    return [rows for value, rows in groups.items() if value not in ("", None) and len(rows) > 1]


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
    """Split the images. `groups` lists more ids to keep together, and `kept` earlier splits."""
    labels = {sample.id: sample.label for sample in samples}
    check_classes(labels.values())
    if spec.mode == "plain":
        return Partition(split_images(labels, spec.seed, kept=kept), {key: key for key in labels})
    ordered = sorted(samples)
    rows = {sample.id: row for row, sample in enumerate(ordered)}
    links = [[rows[key] for key in group if key in rows] for group in groups]
    links += repeated(group_of(sample, spec) for sample in ordered)
    links += repeated(sample.pixels or sample.sha256 for sample in ordered)
    firsts = connected(len(ordered), links)
    group_ids = {key: ordered[firsts[row]].id for key, row in rows.items()}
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


def _official(samples: Sequence[Sample], seed: int, group_ids: dict[str, str]) -> dict[str, str]:
    """Return the authors' split. If it has only two parts, val is drawn from train."""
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
