"""The default split, in which no duplicate or sequence lies on both sides."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from shapebias.common.errors import UserError, first_few
from shapebias.common.parallel import ordered_map
from shapebias.data.io.images import decode, pixel_digest
from shapebias.data.io.trees import ReadFile, Tree
from shapebias.data.splits.partition import Sample, digest_of_groups, pairs_in, partition
from shapebias.data.splits.related import Related
from shapebias.spec.specs import SplitSpec


class SafeSplit(NamedTuple):
    spec: SplitSpec
    groups: list[list[str]]  # These are the ids that `spec.found_groups` keeps together.
    splits: dict[str, str]  # by id


def safe_split(
    samples: Sequence[Sample],
    related: Related,
    simple: Sequence[SplitSpec],
    kept: Mapping[str, str],
) -> SafeSplit:
    """Return the first of the `simple` splits that tears no group, or else one that joins them.

    A run is named by its split's spec, so it keeps its name wherever its split does not change.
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
    if after == before:  # `keep_split` has settled every image.
        return SafeSplit(spec, [], before)
    had, has = _splits_by_class(samples, before), _splits_by_class(samples, after)
    filmed = {related.samples[place].label for places in related.sequences for place in places}
    needed = {label: own if label in filmed else own - {"val"} for label, own in had.items()}
    if short := {label for label in had if needed[label] - has[label]}:
        raise _too_few(related, short)
    return SafeSplit(joined, groups, after)


def with_pixel_digests(samples: Sequence[Sample], related: Related, tree: Tree) -> list[Sample]:
    """Decode the duplicates in full, as a simple split joins those whose pixels are equal."""

    def pixels(file: tuple[str, ReadFile]) -> tuple[str, str]:
        return file[0], pixel_digest(decode(file[1]()))

    paths = {samples[place].path for pair in related.duplicates for place in pair[:2]}
    digests = dict(ordered_map(pixels, tree.read(paths)))
    return [sample._replace(pixels=digests.get(sample.path, "")) for sample in samples]


def _splits_by_class(samples: Sequence[Sample], splits: Mapping[str, str]) -> dict[str, set[str]]:
    found = defaultdict(set)
    for sample in samples:
        found[sample.label].add(splits[sample.id])
    return found


def _too_few(related: Related, classes: set[str]) -> UserError:
    samples = {sample.id: sample for sample in related.samples}
    groups = related.groups()
    own = [group for group in groups if any(samples[key].label in classes for key in group)]
    first, second, *_ = max(own or groups, key=len)
    return UserError(
        f"The class {first_few(classes)} has too few independent images for training, validation "
        f"and test. Files such as {samples[first].path} and {samples[second].path} are video "
        "frames, copies, or of one patient, so they must stay in one split. Give each class at "
        "least three separate videos, scenes or patients. "
        "If these images really are independent, set "
        "`split: grouped`."
    )
