"""The folds of a dataset and its extra test sets, for cross-validation."""

import warnings
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from shapebias.common.errors import UserError, first_few
from shapebias.common.hashing import derive_seed
from shapebias.data.sets.relating import Related
from shapebias.data.sets.safe_split import Split
from shapebias.data.splits.partition import Partition, Sample, repeated
from shapebias.data.splits.stratified import split_images
from shapebias.spec.frozen import EXTRA
from shapebias.spec.registry.regimes import BASE
from shapebias.spec.specs import SplitSpec


class HeldOut(NamedTuple):
    fold: int
    folds: list[int]  # The fold of each image of all sets, from 1, or 0 in a folder of targets.
    parts: Partition


def held_out(related: Related, spec: SplitSpec, count: int, may_leak: bool) -> list[HeldOut]:
    """Return `count` folds. A group lies in one of them, even if it spans several sets.

    With `may_leak`, the user has chosen a split, and only its groups hold within the dataset.
    """
    samples, own = related.samples[: related.count], related.sets[BASE]
    units = Split(spec).apply(own).group_ids
    by_unit = repeated(units[sample.id] for sample in own.samples)
    firsts = related.firsts([*related.links, *by_unit])
    kept = related.firsts(by_unit) if may_leak else firsts
    folds = _stratified(own.samples, kept[: len(own.samples)], count, spec.seed)
    if len(set(folds)) < count:
        groups = len(set(kept[: len(own.samples)]))
        raise UserError(
            f"The dataset's {groups} groups, such as patients or videos, cannot fill {count} "
            "folds. Set `folds` lower."
        )
    # The dataset comes first, so that a new test set does not change what the models train on.
    of_group = dict(zip(firsts, folds, strict=False))
    for name in sorted(name for name in related.sets if name.startswith(EXTRA)):
        rows = [n for n, s in enumerate(samples) if s.set == name and firsts[n] not in of_group]
        groups_here = [firsts[n] for n in rows]
        found = _stratified([samples[n] for n in rows], groups_here, count, spec.seed)
        of_group |= zip(groups_here, found, strict=True)
    further = range(len(folds), len(samples))
    folds += [of_group[firsts[n]] if samples[n].set.startswith(EXTRA) else 0 for n in further]
    group_ids = {sample.id: samples[kept[n]].id for n, sample in enumerate(own.samples)}
    return [
        HeldOut(fold, folds, _partition(own.samples, folds, group_ids, fold, spec.seed))
        for fold in range(1, count + 1)
    ]


def _stratified(samples: Sequence[Sample], groups: list[int], count: int, seed: int) -> list[int]:
    """Return each image's fold, such that all folds have about the same classes."""
    from sklearn.model_selection import StratifiedGroupKFold  # The import is slow.

    seeds = [derive_seed(seed, "fold", sample.sha256) for sample in samples]
    shuffled = sorted(range(len(samples)), key=seeds.__getitem__)
    places = {group: n for n, group in enumerate(dict.fromkeys(groups[n] for n in shuffled))}
    numbers, labels = [places[group] for group in groups], [sample.label for sample in samples]
    if len(places) <= count or max(Counter(labels).values()) < count:  # scikit-learn would refuse.
        return [number % count + 1 for number in numbers]
    with warnings.catch_warnings(action="ignore"):  # A small class may be missing from a fold.
        tests = [test for _, test in StratifiedGroupKFold(count).split(labels, labels, numbers)]
    found = {n: fold for fold, test in enumerate(tests, 1) for n in test.tolist()}
    return [found[n] for n in range(len(samples))]


def _partition(
    samples: Sequence[Sample], folds: list[int], group_ids: dict[str, str], fold: int, seed: int
) -> Partition:
    """Test on one fold, and validate on a fifth of the other images."""
    others = {s.id: s.label for s, own in zip(samples, folds, strict=False) if own != fold}
    splits = split_images(others, derive_seed(seed, "fold", fold), group_ids, with_test=False)
    trained = {others[key] for key, split in splits.items() if split == "train"}
    if lacking := {sample.label for sample in samples} - trained:
        raise UserError(
            f"The class {first_few(lacking)} has no training image in fold {fold}. Give it at "
            "least two separate patients, videos or scenes."
        )
    if "val" not in splits.values():
        raise UserError(
            f"The dataset has no image left for validation in fold {fold}. Give each class at "
            "least three separate patients, videos or scenes."
        )
    return Partition(dict.fromkeys(group_ids, "test") | splits, group_ids)
