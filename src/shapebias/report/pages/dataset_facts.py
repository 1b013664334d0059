"""What a data sheet says: a dataset's counts, duplicates and warnings."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from shapebias.common.errors import UserError, first_few
from shapebias.common.files import read_json
from shapebias.common.grouping import group_by
from shapebias.data.sets.table import REJECTED, ImageTable
from shapebias.data.splits.augmented import COPIES_OF
from shapebias.data.splits.partition import group_of
from shapebias.data.splits.stratified import SPLITS
from shapebias.report.analysis.left_out import Facts, left_out_notes
from shapebias.report.pages.shortcut_sheet import ShortcutSheet
from shapebias.report.tables import image_lists
from shapebias.report.tables.image_lists import KINDS
from shapebias.report.text.shortcuts import shortcut_warnings
from shapebias.spec import paths
from shapebias.spec.registry.regimes import BASE
from shapebias.study.graph import Graph
from shapebias.study.inputs.manifests import moved_tests
from shapebias.study.inputs.sets import title_of
from shapebias.study.inputs.tables import pooled_table
from shapebias.study.storage.stamps import is_current

IMBALANCE = 10


class DataSheet:
    def __init__(self, graph: Graph, dataset: str) -> None:
        self.study, self.dataset, self.spec = graph.study, dataset, graph.study.split(dataset)
        self.folds = [fold.packs[dataset].table() for fold in graph.folds]
        # Under cross-validation the sheet shows the first fold's split, and all folds' test images.
        self.table = table = self.folds[0]
        self.tested = ImageTable.pooled(self.folds)
        self.samples, self.pairs = table.images_of(BASE), list(image_lists.duplicate_pairs(table))
        counts = Counter((sample.label, sample.role) for sample in self.samples)
        self.classes = {c: {s: counts[c, s] for s in SPLITS} for c in table.classes}
        self.rejected = [row for row in table.rows if row.role == REJECTED]
        self.shortcut_sheet = ShortcutSheet(graph, dataset, self.tested)

    def facts(self) -> dict[str, Any]:
        """Return the counts and warnings that are stored in `datasheet.json`."""
        table, extras = self.tested, {title_of(n): n for n in self.shortcut_sheet.extra_tests}
        pairs = [pair for pair in self.pairs if pair.first.set == BASE]
        entry = self.study.config.datasets[self.dataset]
        facts = {
            "images": len(self.samples),
            "layout": table.layout,
            "split": entry.split
            if entry.names_its_split
            else "official"
            if entry.split_column
            else "auto",
            "together": table.together,
            "classes": self.classes,
            "rejected": sum(row.set == BASE and not row.detail for row in self.rejected),
            "pairs": {kind: sum(pair.kind == kind for pair in pairs) for kind in KINDS},
            "conflicting_pairs": {k: sum(p.kind == k and p.conflict for p in pairs) for k in KINDS},
            "with_twin_in_training": {split: self._twins(split) for split in SPLITS[1:]},
            "sequences": {"count": len(table.sequences), "images": sum(map(len, table.sequences))},
            "skipped": table.skipped,
            "extra_tests": {
                title: {
                    "classes": Counter(
                        row.label or "(used without labels)" for row in table.images_of(name)
                    ),
                    "scored": len(table.scored(name)),
                }
                for title, name in extras.items()
            },
            "shortcuts": self.shortcut_sheet.shortcuts,
            "leaks": table.leaks,
        }
        notes = left_out_notes(self.dataset, table)
        return facts | {
            "warnings": [*shortcut_warnings(facts), *table.leaks, *notes, *self._warnings()]
        }

    def _twins(self, split: str) -> dict[str, int]:
        """Count a split's images that have a duplicate in training, each under its closest kind."""
        closest: dict[str, str] = {}
        for kind, *two in sorted(self.pairs, key=lambda pair: -KINDS.index(pair.kind)):
            if two[0].set == BASE and {row.role for row in two} == {split, "train"}:
                closest |= {row.id: kind for row in two if row.role == split}
        return {kind: list(closest.values()).count(kind) for kind in KINDS}

    def _warnings(self) -> Iterator[str]:
        samples, table, entry = self.samples, self.table, self.study.config.datasets[self.dataset]
        manifest = image_lists.manifest(table, self.spec).to_csv(index=False)
        can_keep = bool(entry.path) and self.spec.mode != "official"
        moved = moved_tests(self.dataset, manifest, samples, entry.keep_split, can_keep)
        if moved and not table.folds:
            yield moved
        yield from (*table.notes, *table.divided)
        yield from (f"Skipped {line}." for line in table.skipped if "a hidden folder" in line)
        if conflicts := [f"{t.first.path} and {t.second.path}" for t in self.pairs if t.conflict]:
            examples = first_few(conflicts, 2)
            yield f"Duplicates with different labels: {len(conflicts):,} ({examples})."
        for (name, is_row), rows in group_by(
            self.rejected, lambda r: (r.set, bool(r.detail))
        ).items():
            what = "Label rows with no image" if is_row else "Rejected images"
            where = "" if name == BASE else f" in {title_of(name)}"
            yield f"{what}{where}: {len(rows):,} ({first_few(row.path for row in rows)})."
        groups = {sample.id: group_of(sample, self.spec) for sample in samples}
        are_named = any(group and not group.startswith(COPIES_OF) for group in groups.values())
        if are_named and (alone := [key for key, group in groups.items() if not group]):
            yield f"Ungrouped images, split individually: {len(alone):,} ({first_few(alone)})."
        for split in ("val",) if table.folds else SPLITS[1:]:
            if absent := [label for label, counts in self.classes.items() if not counts[split]]:
                yield f"The {split} split has no image of {first_few(absent)}."
        (largest, most), *_, (smallest, least) = Counter(p.label for p in samples).most_common()
        if most >= IMBALANCE * least:
            yield f"Class imbalance: {largest} has {most:,} images, and {smallest} {least:,}."
        size = self.study.config.train.image_size
        small = sum(min(sample.width, sample.height) < size for sample in samples)
        if entry.augmentation.plain_crop:
            if 10 * small > len(samples):
                yield f"{small:,} images are under {size} px, so unscaled crops get black padding."
            large = sum(min(sample.width, sample.height) > 4 * size for sample in samples)
            if 2 * large > len(samples):
                yield (
                    f"Most images are over {4 * size} px, so an unscaled crop of {size} px will "
                    "often miss the object. Consider `augmentation: {plain_crop: false}`."
                )


def table_if_any(graph: Graph, dataset: str) -> ImageTable | None:
    """Return a dataset's pooled table, or None if it cannot be made, as before a download."""
    with contextlib.suppress(UserError):
        return pooled_table(graph.study, dataset)
    return None


def facts_of(graph: Graph, dataset: str) -> Facts:
    """Return what a dataset's data sheet says, or nothing if its images are not in the cache."""
    path = Path(paths.DATA_FILES["facts"].format(dataset=dataset))
    with contextlib.suppress(UserError, OSError):
        if is_current(graph, "manifest", dataset):
            return dict(read_json(path))
    with contextlib.suppress(UserError):
        if graph.packs[dataset].is_done():
            return DataSheet(graph, dataset).facts()
    return {}
