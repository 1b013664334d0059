"""Make the table of all of a dataset's images, and read it again."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from shapebias.common.errors import UserError, counted, first_few
from shapebias.common.hashing import digest
from shapebias.data.io.opening import open_tree
from shapebias.data.layouts.labelled import class_matcher
from shapebias.data.sets import roles
from shapebias.data.sets.folds import HeldOut, held_out
from shapebias.data.sets.reading import Images
from shapebias.data.sets.relating import PAINTINGS, Related, RelatedInSet
from shapebias.data.sets.safe_split import Split
from shapebias.data.sets.table import REJECTED, UNLABELLED, UNUSED, ImageTable
from shapebias.data.splits.identifiers import Kind
from shapebias.data.splits.partition import Groups, Partition, Sample
from shapebias.spec.config.study_file import Config
from shapebias.spec.frozen import EXTRA, STUDY_FORMAT, ImageSet, Study, TargetImages
from shapebias.spec.registry.regimes import BASE
from shapebias.spec.specs import SplitSpec
from shapebias.study.inputs import checks, sets
from shapebias.study.inputs.trained_on import seen_by

SPLIT_TITLES = {"test": "test", "val": "validation"}


class Sets:
    """A dataset's sets with their groups. Those of a download wait until it is packed."""

    def __init__(
        self, config: Config, dataset: str, images: Mapping[str, Images], styles: ImageSet | None
    ) -> None:
        self.config, self.dataset, self.entry = config, dataset, config.datasets[dataset]
        own = images[BASE].samples if BASE in images else []
        # Without the dataset's images, any label may be one of its classes.
        self.class_of = class_matcher([sample.label for sample in own]) if own else str
        related, entry = {}, self.entry
        with sets.under_key(dataset):
            self.manifest = sets.earlier_split(config, dataset)
            kept = self.manifest.of(own) if self.manifest else {}
            if self.manifest and not kept:
                raise UserError(f"`keep_split`: {entry.keep_split} lists none of these images.")
            for name, each in images.items():
                split = config.split(dataset) if name == BASE else None
                related[name] = RelatedInSet(each, entry, split, kept if split else None)
        given = {n: row for n, row in config.given.items() if row.dataset in (None, dataset)}
        self.seen = {name: seen_by(row.path) or roles.Seen() for name, row in given.items() if own}
        outside = roles.outside_sets(self.seen)
        if styles and styles.path:
            outside[PAINTINGS] = sets.read_paintings(open_tree(styles.path)).images
        self.related = Related(related, entry, self._shares_ids, outside)

    def _shares_ids(self, *names: str) -> bool | None:
        listed = self.entry.shared_ids
        if isinstance(listed, tuple):
            return set(map(sets.title_of, names)) <= set(listed)
        return listed

    def folds(self) -> dict[SplitSpec, HeldOut]:
        """Return the folds of a cross-validation, each under the split that names its runs."""
        spec, count = self.config.split(self.dataset), self.config.folds
        assert count
        with sets.under_key(self.dataset):
            found = held_out(self.related, spec, count, self.entry.names_its_split)
        named = {}
        for one in found:
            own = {"fold": one.fold, "fold_images": digest(one.parts.splits)[:16]}
            named[SplitSpec(**spec.model_dump() | own)] = one
        return named


def make_table(
    read: Sets,
    split: Split,
    targets: Mapping[str, TargetImages],
    is_upgraded: bool = False,
    held: HeldOut | None = None,
) -> ImageTable:
    """Give each image its role. An upgraded study keeps its test images, and states any leak."""
    related, own, entry = read.related, read.related.sets[BASE], read.entry
    may_leak = entry.names_its_split or (is_upgraded and not (read.manifest or entry.split_column))
    parts = held.parts if held else split.apply(own)
    rows = [_with_role(s, read, parts, targets) for s in related.samples[: related.count]]
    for n, fold in enumerate(held.folds if held else ()):
        if held and fold != held.fold and rows[n].role == "test":
            rows[n] = rows[n]._replace(role=UNUSED)
    groups = roles.Groups(related, rows)
    # A user who says what stays together also says what counts once in an interval.
    by_unit = entry.split not in (None, "auto", "official")
    left_out = groups.left_out(may_leak)
    for n, row in enumerate(rows):
        first = rows[groups.firsts[n]]
        cluster = first.id if first.set == BASE else f"{sets.title_of(first.set)}/{first.id}"
        cause, detail = (row.cause, row.detail) if row.cause else left_out.get(n, ("", ""))
        cluster = row.unit if by_unit and row.set == BASE else cluster
        rows[n] = row._replace(cluster=cluster, cause=cause, detail=detail)
    seen, leaks = {}, list(_leaks(read, groups)) if may_leak else []
    for name, known in read.seen.items():
        found = sorted(groups.seen_by(name, known, also_marked=not known.digests).items())
        seen[name] = [(n, why) for n, why in found if rows[n].role == "test" and not rows[n].cause]
        note = known.note or ("" if known.digests else roles.only_train_note(own.samples))
        if note:
            leaks.append(f"{name}: {note}")
    together = [
        f"{link.why} ({counted(len(own.ids_in(link.groups)), 'group')})"
        for link in own.links
        if _is_whole(link.groups, rows)
        and (split.spec.mode != "plain" or not entry.names_its_split)
    ]
    divided = [
        f"The test images come from the same sites or cameras as the training images, since "
        f"{one.title} could not be kept together."
        if one.kind == Kind.SITE
        else f"Images with the same value in {one.title} lie in several splits, since keeping them "
        "together would upset the splits' shares."
        for one in own.divided
        if not _is_whole(one.groups, rows)
    ]
    notes: list[str] = []
    for name, each in related.sets.items():
        found_in, prefix = each.images.found, "" if name == BASE else f"{sets.title_of(name)}: "
        notes += (prefix + note for note in found_in.notes)
        for path, why in (found_in.rejected | found_in.orphans).items():
            row = Sample(path, path, "", "", "", "", set=name, role=REJECTED, cause=why)
            rows.append(row._replace(detail=why) if path in found_in.orphans else row)
    if read.manifest:
        notes.append(f"{len(own.kept or ()):,} images keep their split from {entry.keep_split}.")
    duplicates = [(a, b, is_turned) for a, b, is_turned in related.duplicates if b < related.count]
    folds = [*held.folds, *[0] * (len(rows) - related.count)] if held else []
    return ImageTable(
        rows=rows,
        duplicates=duplicates,
        sequences=own.sequences,
        seen=seen,
        layout=own.images.found.layout,
        skipped=own.images.found.skipped,
        together=together,
        divided=divided,
        leaks=leaks,
        notes=notes,
        folds=folds,
    )


def _is_whole(groups: Groups, rows: Sequence[Sample]) -> bool:
    return all(len({rows[n].role for n in group}) == 1 for group in groups)


def _with_role(
    sample: Sample, read: Sets, parts: Partition, targets: Mapping[str, TargetImages]
) -> Sample:
    if sample.set == BASE:
        return sample._replace(role=parts.splits[sample.id], unit=parts.group_ids[sample.id])
    # An image that `labelled` drew from the unlabelled half has both roles, and the later counts.
    keys = (key for key, own in targets.items() if sample.path in own.files.get(sample.set, ()))
    role = max(keys, key=sets.TARGET_KEYS.index, default=None)
    label = read.class_of(sample.label)
    if role == UNLABELLED:  # No job is to see the label of such an image.
        return sample._replace(role=role, label="")
    unused = sample._replace(role=UNUSED)
    if sample.set == UNLABELLED:
        return unused._replace(cause="are test images", detail="a copy of a test image")
    if not label:
        return unused._replace(cause=roles.OTHER_CLASS, detail=f"of the class {sample.label}")
    otherwise = "test" if sample.set.startswith(EXTRA) else UNUSED
    return sample._replace(role=role or otherwise, label=label)


def _leaks(read: Sets, groups: roles.Groups) -> Iterator[str]:
    """Yield warnings that a split of the user's, or of an earlier release, divides some groups."""
    which, remedy = "The split of an earlier release", "Run the study again"
    if read.entry.names_its_split:
        which, remedy = f"`split: {read.entry.split}`", "Remove `split`"
    rows, own = groups.rows[: len(read.related.sets[BASE].samples)], read.related.sets[BASE]
    found = groups.related_to([n for n, row in enumerate(rows) if row.role == "train"], "")
    for role, title in SPLIT_TITLES.items():
        held_out = [n for n, row in enumerate(rows) if row.role == role]
        if leaked := [found[n] for n in held_out if n in found]:
            copies = sum(why.startswith("a copy") for why in leaked)
            torn = (link.why for link in own.links if not _is_whole(link.groups, rows))
            yield (
                f"{which} leaks, which inflates accuracy: {len(leaked):,} of "
                f"{len(held_out):,} {title} images have a copy in training ({copies:,}), or else "
                f"share a group with it ({len(leaked) - copies:,}). It divides {first_few(torn)}. "
                f"{remedy} to keep related images together."
            )


def table_of(study: Study, dataset: str, is_preview: bool = False) -> ImageTable:
    """Return a dataset's table. That of a download or an upgraded study is first made here."""
    file = sets.table_file(study.tables[dataset]).absolute()
    with contextlib.suppress(FileNotFoundError, UserError):  # A damaged table is made again too.
        return _read(file, file.stat().st_ctime_ns)
    config, images = study.config, study.datasets[dataset]
    opened = {name: sets.open_set(study, dataset, name) for name in study.sets_of(dataset)}
    is_checked = study.first_format == STUDY_FORMAT  # Earlier studies open whatever they hold.
    if is_checked:
        checks.check_sets(config, dataset, opened, is_preview)
    read = Sets(config, dataset, opened, study.paintings if study.has_paintings else None)
    if images.source.kept_split != (read.manifest and read.manifest.digest):
        raise UserError("The manifest of `keep_split` has changed. Run the same command again.")
    split = Split(study.split(dataset), images.groups)
    held = read.folds().get(split.spec) if study.fold else None
    if study.fold and not held:
        raise UserError(f"The folds of {dataset} have changed. Run the same command again.")
    table = make_table(read, split, study.targets_of(dataset), not is_checked, held)
    if is_checked and not held:
        checks.check_relations(dataset, read.related)
        checks.check_table(config, dataset, table)
    with contextlib.suppress(OSError):  # A colleague's study may be read-only.
        table.write(file)
    return table


def pooled_table(study: Study, dataset: str) -> ImageTable:
    """Return the table of the images that the whole study tests on, in all of its folds."""
    return ImageTable.pooled([table_of(own, dataset) for own in study.each_fold()])


def ensure_table(study: Study, dataset: str, is_preview: bool = False) -> None:
    """Make and check a dataset's table if it is missing, so that the jobs need not each do so."""
    if not sets.table_file(study.tables[dataset]).exists():
        table_of(study, dataset, is_preview)


@lru_cache(maxsize=8)
def _read(file: Path, changed: int) -> ImageTable:
    return ImageTable.read(file)
