"""Chooses a study's target images, from a folder or from extra test sets."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from shapebias.common.errors import UserError
from shapebias.common.grouping import group_by, in_turns
from shapebias.common.hashing import derive_seed, digest
from shapebias.data.io.formats.pages import FOURTH_READER
from shapebias.data.sets.folds import HeldOut
from shapebias.data.sets.table import LABELLED, UNLABELLED, VALIDATION
from shapebias.data.splits.partition import Sample
from shapebias.spec.frozen import EXTRA, ImageSet, TargetImages
from shapebias.spec.specs import TARGET_VERSION, TargetSpec
from shapebias.study.inputs.earlier import stored_targets
from shapebias.study.inputs.sets import TARGET_KEYS, title_of, under_key
from shapebias.study.inputs.tables import Sets

FEWEST = 2  # Batch norm needs two images, and so does a confidence interval.

Group = tuple[Sample, ...]
Used = dict[Sample, str]  # The images that are already chosen, each with its key.


def choose(
    read: Sets, sets: Mapping[str, ImageSet], held: HeldOut | None = None
) -> dict[str, TargetImages]:
    """Return a dataset's target images, under the key of the study file that asks for them.

    A fold draws them from the images that it does not test on.
    """
    found: dict[str, TargetImages] = {}
    used: Used = {}
    # A fold's unlabelled images are all that validation leaves.
    for key in (VALIDATION, UNLABELLED, LABELLED) if held else TARGET_KEYS:
        wanted = getattr(read.entry, key)
        if not wanted:
            continue
        with under_key(read.dataset, key):
            if isinstance(wanted, Path):
                chosen, origin = _from_folder(read, key), f"in {wanted.resolve().name}"
            elif held:
                chosen = [s for n in wanted for s in _from_other_folds(read, held, key, n, used)]
                origin = f"from the other folds of {', '.join(wanted)}"
            elif key == UNLABELLED:
                chosen = [s for name in wanted for s in _half(_groups(read, name))]
                origin = f"that are a seeded half of {', '.join(wanted)}"
            else:
                draw = _drawn_at_random if key == LABELLED else _drawn_evenly
                chosen = [s for n, count in wanted.items() for s in draw(read, n, count, used)]
                origin = f"drawn from {', '.join(wanted)}"
            if not (isinstance(wanted, Path) or held):
                stored = stored_targets(read.config, read.dataset, key, sets)
                chosen = _as_stored(read, stored, chosen, set(used), key) or chosen
            found[key] = _identified(chosen, sets, origin, with_labels=key != UNLABELLED)
        used |= dict.fromkeys(chosen, key)
    if LABELLED in found:
        trained = {sample for sample, key in used.items() if key != VALIDATION}
        found[LABELLED] = found[LABELLED].model_copy(update={"groups": _related(read, trained)})
    return found


def _related(read: Sets, chosen: Collection[Sample]) -> list[list[str]]:
    """Return the file hashes of each group that holds several of the chosen images."""
    related = read.related
    rows = zip(related.samples, related.firsts(related.links), strict=False)
    groups = group_by((row for row in rows if row[0] in chosen), lambda row: row[1]).values()
    hashes = (sorted({sample.sha256 for sample, _ in group}) for group in groups)
    return sorted(group for group in hashes if len(group) > 1)


def _as_stored(
    read: Sets, stored: TargetImages | None, new: Sequence[Sample], used: set[Sample], key: str
) -> list[Sample]:
    """Return the images that an earlier release drew, unless that draw was faulty.

    A half is faulty if it divides a group. Validation images are if they cover fewer classes than
    the new draw, or under half as many groups.
    """
    files = stored.files if stored else {}
    groups = [group for name in files for group in _groups(read, title_of(name))]
    taken = [group for group in groups if any(s.path in files[s.set] for s in group)]
    samples = [s for group in taken for s in group if s.path in files[s.set]]
    if key == UNLABELLED:
        return samples if len(samples) == sum(map(len, taken)) else []
    has_classes = {s.label for s in samples} >= {s.label for s in new}
    has_groups = 2 * len(taken) >= sum(not set(new).isdisjoint(group) for group in groups)
    return samples if has_classes and has_groups and used.isdisjoint(samples) else []


def _groups(read: Sets, test_set: str) -> list[Group]:
    """Return a test set's groups, shuffled by their content, since paths may hold labels."""
    name, seed = EXTRA + test_set, read.config.seed
    own = read.related.sets[name]
    rows = group_by(range(len(own.samples)), own.firsts.__getitem__).values()
    groups = (tuple(own.samples[n]._replace(set=name) for n in group) for group in rows)
    return sorted(groups, key=lambda g: derive_seed(seed, "target", min(s.sha256 for s in g)))


def _half(groups: Sequence[Group]) -> list[Sample]:
    half: list[Sample] = []
    total = sum(map(len, groups))
    for group in groups:
        if 2 * (len(half) + len(group)) <= total:
            half += group
    if not half:
        name = title_of(groups[0][0].set)
        raise UserError(f"{name} cannot be halved, because it is a single image, video or group.")
    return half


def _free_groups(read: Sets, test_set: str, used: Collection[Sample]) -> list[Group]:
    groups = _groups(read, test_set)
    return [g for g in groups if not any(s in used for s in g) and read.class_of(g[0].label)]


def _drawn_evenly(read: Sets, test_set: str, count: int, used: Used) -> list[Sample]:
    """Draw labelled images evenly over a test set's classes, apart from those in use."""
    groups = in_turns(_free_groups(read, test_set, used), lambda group: group[0].label)
    return _drawn(read, test_set, count, groups)


def _drawn_at_random(read: Sets, test_set: str, count: int, used: Used) -> list[Sample]:
    """Draw images whatever their class, from the test set's unlabelled half if it has one."""
    half = [group for group in _groups(read, test_set) if used.get(group[0]) == UNLABELLED]
    if not half:
        return _drawn(read, test_set, count, _free_groups(read, test_set, used))
    drawn = _from_each_in_turn(read, half)
    if len(drawn) < count:
        raise UserError(
            f"The unlabelled half of {test_set} has only {len(drawn):,} images to draw from. Ask "
            f"for fewer, or take {test_set} out of `unlabelled`."
        )
    return drawn[:count]


def _drawn(read: Sets, test_set: str, count: int, groups: Sequence[Group]) -> list[Sample]:
    taken = _enough(count, groups)
    if len(groups) - taken < FEWEST:
        raise UserError(f"Taking {count:,} images of {test_set} leaves too few to test on.")
    return _from_each_in_turn(read, groups[:taken])[:count]


def _enough(count: int, groups: Sequence[Group]) -> int:
    """Return how many of the first groups to draw `count` images from.

    A group that gives an image is lost to other uses, so only half give any, if that is enough.
    """
    taken = min(count, len(groups) // 2)
    while taken < len(groups) and sum(map(len, groups[:taken])) < count:
        taken += 1
    return taken


def _from_other_folds(
    read: Sets, held: HeldOut, key: str, test_set: str, used: Used
) -> list[Sample]:
    """Draw one key's images from the groups of an extra test set that a fold does not test on."""
    folds = zip(read.related.samples, held.folds, strict=False)
    taken = {sample for sample, fold in folds if fold == held.fold}
    taken |= {sample for sample, role in used.items() if role == VALIDATION}
    groups = [group for group in _groups(read, test_set) if taken.isdisjoint(group)]
    if key == UNLABELLED:
        return [sample for group in groups for sample in group]
    count, drawn = getattr(read.entry, key)[test_set], _from_each_in_turn(read, groups)
    if len(drawn) < count:
        raise UserError(
            f"Outside fold {held.fold}, {test_set} has only {len(drawn):,} images to draw from. "
            "Ask for fewer."
        )
    if key == VALIDATION:
        known = [group for group in groups if read.class_of(group[0].label)]
        groups = in_turns(known, lambda group: group[0].label)
        drawn = _from_each_in_turn(read, groups[: _enough(count, groups)])
    return drawn[:count]


def _from_each_in_turn(read: Sets, groups: Sequence[Group]) -> list[Sample]:
    number = {s: n for n, group in enumerate(groups) for s in group if read.class_of(s.label)}
    shuffled = sorted(number, key=lambda s: (number[s], derive_seed(read.config.seed, s.sha256)))
    return in_turns(shuffled, number.__getitem__)


def _from_folder(read: Sets, key: str) -> list[Sample]:
    """Return a folder's images. Unlabelled ones give way to their copies in an extra test set."""
    related = read.related
    samples, copies = related.samples, related.firsts(pair[:2] for pair in related.duplicates)
    tested = {f: s.set for s, f in zip(samples, copies, strict=False) if s.set.startswith(EXTRA)}
    own = [n for n in range(related.count) if samples[n].set == key]
    kept = [samples[n] for n in own if key != UNLABELLED or copies[n] not in tested]
    if len(kept) < min(FEWEST, len(own)):
        name = title_of(next(tested[copies[n]] for n in own if copies[n] in tested))
        raise UserError(
            f"These are the images of the test set {name}. To train on half of them and test on "
            f"the rest, write `unlabelled: [{name}]`."
        )
    return [sample for sample in kept if key != LABELLED or read.class_of(sample.label)]


def _identified(
    chosen: Sequence[Sample], sets: Mapping[str, ImageSet], origin: str, with_labels: bool
) -> TargetImages:
    """Return the chosen images, with an id that depends only on their content and any labels."""
    scales = {n: own.source.conversion.model_dump(exclude_defaults=True) for n, own in sets.items()}
    for name, own in sets.items():
        if own.source.reader >= FOURTH_READER:  # Earlier readers give these files other pixels.
            scales[name]["reader"] = own.source.reader
    content = {s.sha256: (s.label if with_labels else "", scales[s.set] or None) for s in chosen}
    if len(content) < FEWEST:
        raise UserError(f"At least {FEWEST} different images are needed.")
    identity = digest(sorted(content.items()))
    spec = TargetSpec(id=identity, count=len(content), version=TARGET_VERSION)
    by_set = group_by(chosen, lambda sample: sample.set)
    files = {name: {s.path: s.sha256 for s in own} for name, own in by_set.items()}
    return TargetImages(spec=spec, title=f"{len(content):,} images {origin}", files=files)
