"""What a data sheet says: a dataset's counts, duplicates, shortcuts and warnings."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from shapebias.common.errors import UserError, first_few
from shapebias.common.files import read_json
from shapebias.common.grouping import group_by
from shapebias.common.parallel import ordered_map
from shapebias.common.progress import track
from shapebias.data.io.shards import Shards
from shapebias.data.sampling import one_per_group, spread_over_classes
from shapebias.data.sets.table import REJECTED, ImageTable
from shapebias.data.shortcuts import properties
from shapebias.data.shortcuts.findings import CUES, Shortcut, find_shortcuts
from shapebias.data.splits.augmented import COPIES_OF
from shapebias.data.splits.partition import group_of
from shapebias.data.splits.stratified import SPLITS
from shapebias.report.analysis.left_out import Facts, left_out_notes
from shapebias.report.tables import image_lists
from shapebias.report.tables.image_lists import KINDS
from shapebias.report.text.wording import listed
from shapebias.spec import paths
from shapebias.spec.registry.regimes import BASE
from shapebias.study.graph import Graph
from shapebias.study.inputs.manifests import moved_tests
from shapebias.study.inputs.sets import title_of
from shapebias.study.inputs.tables import pooled_table
from shapebias.study.storage.stamps import is_current

IMBALANCE, MOST_NAMED = 10, 3
CHECKED_IMAGES, PER_CLASS = 2000, 20  # Shortcuts are sought in whichever gives more images.


class DataSheet:
    """A dataset's facts. Under cross-validation the split is fold 1's, and tests are pooled."""

    def __init__(self, graph: Graph, dataset: str) -> None:
        self.study, self.dataset, self.spec = graph.study, dataset, graph.study.split(dataset)
        self.entry = graph.study.config.datasets[dataset]
        self.folds = [fold.packs[dataset].table() for fold in graph.folds]
        self.table, self.tested = self.folds[0], ImageTable.pooled(self.folds)
        self.samples = self.table.images_of(BASE)
        self.pairs = list(image_lists.duplicate_pairs(self.table))
        counts = Counter((sample.label, sample.role) for sample in self.samples)
        self.classes = {c: {s: counts[c, s] for s in SPLITS} for c in self.table.classes}
        self.rejected = [row for row in self.table.rows if row.role == REJECTED]
        self.shards = Shards(graph.packs[dataset].entries)
        packs = (pack for pack in graph.extra_packs[dataset] if pack.is_done())
        self.extra_tests = {pack.set: Shards(pack.entries) for pack in packs}

        # A near-duplicate would be its own nearest neighbour, and make any property look telling.
        independent = one_per_group(self.tested.images_of(BASE))
        count = max(CHECKED_IMAGES, PER_CLASS * len(self.classes))
        self.checked = spread_over_classes(independent, self.study.config.seed, count)
        measured = ordered_map(lambda row: properties.of_file(self.shards[row.id]), self.checked)
        found = list(track(measured, len(self.checked), "Looking for shortcuts"))
        self.shortcuts = find_shortcuts(found, [row.label for row in self.checked])

    def facts(self) -> dict[str, Any]:
        """Return the content of `datasheet.json`."""
        table, pairs = self.tested, [pair for pair in self.pairs if pair.first.set == BASE]
        default_split = "official" if self.entry.split_column else "auto"
        extras = {}
        for name in self.extra_tests:
            labels = Counter(row.label or "(used without labels)" for row in table.images_of(name))
            extras[title_of(name)] = {"classes": labels, "scored": len(table.scored(name))}
        facts = {
            "images": len(self.samples),
            "layout": table.layout,
            "split": self.entry.split if self.entry.names_its_split else default_split,
            "together": table.together,
            "classes": self.classes,
            "rejected": sum(row.set == BASE and not row.detail for row in self.rejected),
            "pairs": {kind: sum(pair.kind == kind for pair in pairs) for kind in KINDS},
            "conflicting_pairs": {k: sum(p.kind == k and p.conflict for p in pairs) for k in KINDS},
            "with_twin_in_training": {split: self._twins(split) for split in SPLITS[1:]},
            "sequences": {"count": len(table.sequences), "images": sum(map(len, table.sequences))},
            "skipped": table.skipped,
            "extra_tests": extras,
            "shortcuts": self.shortcuts,
            "leaks": table.leaks,
        }
        excluded = list(left_out_notes(self.dataset, table, asked_for=False))
        notes = [line for line in left_out_notes(self.dataset, table) if line not in excluded]
        warnings = [*shortcut_warnings(facts), *table.leaks, *excluded, *self._warnings()]
        return facts | {"notes": notes, "warnings": warnings}

    def _twins(self, split: str) -> dict[str, int]:
        """Count a split's images that have a duplicate in training, each under its closest kind."""
        closest: dict[str, str] = {}
        for kind, *two in sorted(self.pairs, key=lambda pair: -KINDS.index(pair.kind)):
            if two[0].set == BASE and {row.role for row in two} == {split, "train"}:
                closest |= {row.id: kind for row in two if row.role == split}
        return {kind: list(closest.values()).count(kind) for kind in KINDS}

    def _warnings(self) -> Iterator[str]:
        samples, table, entry = self.samples, self.table, self.entry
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
        rejected = group_by(self.rejected, lambda row: (row.set, bool(row.detail)))
        for (name, is_row), rows in rejected.items():
            what = "Label rows with no image" if is_row else "Rejected images"
            where = "" if name == BASE else f" in {title_of(name)}"
            yield f"{what}{where}: {len(rows):,} ({first_few(row.path for row in rows)})."
        groups = {sample.id: group_of(sample, self.spec) for sample in samples}
        are_named = any(group and not group.startswith(COPIES_OF) for group in groups.values())
        alone = [key for key, group in groups.items() if not group]
        if are_named and alone:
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


def shortcut_warnings(facts: Facts) -> list[str]:
    """Return a warning for each simple property of images that gives a class away."""
    sentences, shortcuts = [], [Shortcut(*row) for row in facts.get("shortcuts", ())]
    for cue, found in group_by(shortcuts, lambda shortcut: shortcut.cue).items():
        names = listed((f"'{each.label}'" for each in found), most=MOST_NAMED, rest="more classes")
        auc = max(each.auc for each in found)
        sentences.append(f"Shortcut: {names} can be told from {CUES[cue]} alone (AUC {auc:.3f}).")
    return sentences
