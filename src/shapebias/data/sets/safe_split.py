"""The default split, which keeps every group of related images in one split."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from shapebias.common.errors import UserError, first_few
from shapebias.common.hashing import digest
from shapebias.data.layouts.labelled import advice
from shapebias.data.sets.relating import DECLARED, SEQUENCES, Link, RelatedInSet
from shapebias.data.splits.partition import Partition, partition
from shapebias.spec.specs import SplitSpec


class Split(NamedTuple):
    """The settings of a split, with the image ids that it keeps together beyond its `mode`."""

    spec: SplitSpec
    groups: Sequence[Sequence[str]] = ()

    def apply(self, related: RelatedInSet) -> Partition:
        groups = self.groups
        if self.spec.finds_copies:
            pairs = (p for p in related.duplicates if self.spec.mode == "copies" or not p.is_turned)
            groups = related.ids_in([pair[:2] for pair in pairs])
        return partition(related.samples, self.spec, groups, related.kept)


def safe_split(related: RelatedInSet, known: Sequence[Split]) -> Split:
    """Return the first known split that divides no group, or else the last one with all groups.

    A run's name depends on the split's settings, which should change only if the split does.
    """
    groups, last = related.ids_in(related.groups), known[-1]
    if last.spec.mode == "official":  # Only the validation split is ours to draw.
        train = {sample.id for sample in related.samples if sample.official == "train"}
        trained = ([key for key in group if key in train] for group in groups)
        groups = [ids for ids in trained if len(ids) > 1]
    for split in known:
        before = split.apply(related).splits
        if all(len({before[key] for key in group}) == 1 for group in groups):
            return split
    links = related.links
    if lacking := _lacking(related, last.spec, links, before):
        steps = (links[: n + 1] for n in range(len(links)))
        cause = next(some[-1] for some in steps if _lacking(related, last.spec, some, before))
        first, second, *_ = (related.samples[n].path for n in max(cause.groups, key=len))
        column = cause.why.partition("the column ")[2]
        if column and any(link.why == DECLARED for link in links):
            raise UserError(
                f"No split can keep together both {DECLARED}, which a column such as `group` "
                f"gives, and {cause.why}. To keep only the latter, set "
                f"{advice(group_column=column)}."
            )
        raise UserError(
            f"The class {first_few(lacking)} has too few independent images for training, "
            f"validation and test, because {cause.why} must stay in one split, such as {first} and "
            f"{second}. Give each class at least three separate patients, videos or scenes. If "
            "these images really are independent, set `split: grouped`."
        )
    spec = SplitSpec(**last.spec.model_dump() | {"found_groups": digest(groups)[:16]})
    joined = Split(spec, groups)
    # `keep_split` or the dataset's authors may have fixed the split of every image already.
    return last if joined.apply(related).splits == before else joined


def _lacking(
    related: RelatedInSet, spec: SplitSpec, links: Sequence[Link], before: Mapping[str, str]
) -> set[str]:
    """Return the classes that drop out of a split when these images are kept together."""
    samples, groups = related.samples, [group for link in links for group in link.groups]
    try:
        after = partition(samples, spec, related.ids_in(groups), related.kept).splits
    except UserError:
        return {sample.label for sample in samples}
    videos = (group for link in links if link.why == SEQUENCES for group in link.groups)
    in_videos = {samples[frames[0]].label for frames in videos}
    lost = {(s.label, before[s.id]) for s in samples} - {(s.label, after[s.id]) for s in samples}
    return {label for label, split in lost if split != "val" or label in in_videos}
