"""This module makes the default split, which keeps duplicates and video frames in one split."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from shapebias.common.errors import UserError, first_few
from shapebias.common.grouping import group_by
from shapebias.common.parallel import ordered_map
from shapebias.data.io.images import decode, pixel_digest
from shapebias.data.io.trees import ReadFile, Tree
from shapebias.data.splits.partition import Sample, digest_of_groups, pairs_in, partition
from shapebias.data.splits.related import Related
from shapebias.spec.specs import SplitSpec


class SafeSplit(NamedTuple):
    """This holds a split that keeps duplicates and video frames together, and its settings."""

    spec: SplitSpec
    # These are the groups of image ids that `spec.found_groups` keeps together.
    groups: list[list[str]]
    splits: dict[str, str]  # This maps each image id to "train", "val" or "test".


def safe_split(
    samples: Sequence[Sample],
    related: Related,
    simple: Sequence[SplitSpec],
    kept: Mapping[str, str],
) -> SafeSplit:
    """Return a split in which all duplicates, and all frames of one video, stay together.

    The split settings in `simple` are tried in order, and the first that happens to keep those
    images together is used. If none does, the last one is applied again with the related images
    grouped. Simple settings are preferred because a training run's name depends on them, and should
    change only if the split does.
    """
    groups = related.groups()
    for spec in simple:
        before = partition(samples, spec, kept=kept).splits
        if all(len({before[key] for key in group}) == 1 for group in groups):
            return SafeSplit(spec, [], before)
    joined = SplitSpec(**spec.model_dump() | {"found_groups": digest_of_groups(groups)})
    try:
        after = partition(samples, joined, pairs_in(groups), kept).splits
    except UserError as error:
        raise _too_few(related, {sample.label for sample in samples}) from error
    if after == before:  # `keep_split` has already fixed the split of every image.
        return SafeSplit(spec, [], before)
    had, has = _splits_by_class(samples, before), _splits_by_class(samples, after)
    with_video = {related.samples[n].label for frames in related.sequences for n in frames}
    needed = {label: own if label in with_video else own - {"val"} for label, own in had.items()}
    if short := {label for label in had if needed[label] - has[label]}:
        raise _too_few(related, short)
    return SafeSplit(joined, groups, after)


def with_pixel_digests(samples: Sequence[Sample], related: Related, tree: Tree) -> list[Sample]:
    """Return the samples, with a hash of the decoded pixels added to those that have duplicates.

    The splitting code needs these hashes to keep images with equal pixels in one split.
    """

    def pixels(file: tuple[str, ReadFile]) -> tuple[str, str]:
        return file[0], pixel_digest(decode(file[1]()))

    paths = {samples[position].path for pair in related.duplicates for position in pair[:2]}
    digests = dict(ordered_map(pixels, tree.read(paths)))
    return [sample._replace(pixels=digests.get(sample.path, "")) for sample in samples]


def _splits_by_class(samples: Sequence[Sample], splits: Mapping[str, str]) -> dict[str, set[str]]:
    by_class = group_by(samples, lambda sample: sample.label)
    return {label: {splits[sample.id] for sample in own} for label, own in by_class.items()}


def _too_few(related: Related, classes: set[str]) -> UserError:
    """Return the error for classes that have too few independent images to fill every split."""
    samples = {sample.id: sample for sample in related.samples}
    groups = related.groups()
    own = [group for group in groups if any(samples[key].label in classes for key in group)]
    first, second, *_ = max(own or groups, key=len)
    return UserError(
        f"The class {first_few(classes)} has too few independent images for training, validation "
        f"and test. Files such as {samples[first].path} and {samples[second].path} are video "
        "frames, copies, or images of one patient, so they must stay in one split. Give each "
        "class at least three separate videos, scenes or patients. If these images really are "
        "independent, set `split: grouped`."
    )
