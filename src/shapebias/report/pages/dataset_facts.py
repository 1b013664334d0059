"""This module gathers what a data sheet says: a dataset's counts, duplicates and warnings."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from shapebias.common.errors import UserError, first_few
from shapebias.common.files import read_json
from shapebias.common.spreadsheets import escape_formula, escape_path
from shapebias.data.index import read_rejected
from shapebias.data.io.shards import Shards
from shapebias.data.splits import leaks
from shapebias.data.splits.augmented import COPIES_OF
from shapebias.data.splits.leaks import KINDS
from shapebias.data.splits.partition import Sample, group_of
from shapebias.data.splits.stratified import SPLITS
from shapebias.report.analysis.left_out import Facts, left_out_notes
from shapebias.report.pages.extra_sheets import extra_facts, extra_warnings
from shapebias.report.pages.shortcut_sheet import ShortcutSheet
from shapebias.report.text.shortcuts import shortcut_warnings
from shapebias.spec import paths
from shapebias.spec.registry.regimes import BASE
from shapebias.study.graph import Graph
from shapebias.study.inputs.exclusions import Exclusions, TestSets
from shapebias.study.inputs.manifests import moved_tests
from shapebias.study.storage.stamps import is_current

IMBALANCE = 10
SPLIT_TITLES = {"test": "test", "val": "validation"}


class DataSheet:
    """This gathers a dataset's class counts, duplicates, train-test overlap and unscored images."""

    def __init__(self, graph: Graph, dataset: str) -> None:
        self.study, self.dataset, self.entry = graph.study, dataset, graph.packs[dataset].folder
        self.tests, self.spec = TestSets(graph, dataset), graph.study.split(dataset)
        self.index, self.partition = self.tests.index, self.tests.partition
        self.splits = self.partition.splits
        self.rejected = read_rejected(self.entry)[1]
        # Prefer the latest scan of the dataset to the cached index. Stray files and label rows
        # without an image do not change the cache key, so the index's lists of them may be stale.
        found = self.study.datasets[dataset].found
        self.layout, self.orphans, self.skipped = (
            getattr(found or self.index, name) for name in ("layout", "orphans", "skipped")
        )
        self.notes = found.notes if found else []
        self.pairs = list(leaks.duplicate_pairs(self.tests.related, self.splits))
        self.leaks = {split: leaks.leaked(self.pairs, self.splits, split) for split in SPLITS[1:]}
        counts = Counter((sample.label, self.splits[sample.id]) for sample in self.index.samples)
        self.classes = {c: {s: counts[c, s] for s in SPLITS} for c in self.index.classes}
        self.shards, tests = Shards([self.entry]), self.tests
        self.shortcut_sheet = ShortcutSheet(tests, self.shards)
        self.extra_pairs = {
            name: list(leaks.duplicate_pairs(extra.related, defaultdict(str)))
            for name, extra in tests.extras.items()
        }
        self.probes = {None: BASE} | {name: f"extra_{name}" for name in tests.extras}
        self.left_out = {BASE: tests.of_test_split}
        self.left_out |= {self.probes[name]: tests.of_extra(name) for name in tests.extras}
        self.left_out_for = {
            row: {
                (key := self.probes[name]): {
                    path: why for path, why in found.items() if path not in self.left_out[key]
                }
                for name, found in tests.of_given(row)
            }
            for row in tests.given
        }

    def manifest(self) -> pd.DataFrame:
        """Return a table with each image's path, class, split, group, size and checksum."""
        samples = self.index.samples
        frame = pd.DataFrame(samples)
        group_paths = frame.id.map(self.partition.group_ids).map(
            dict(zip(frame.id, frame.path, strict=True))
        )
        frame = frame.assign(
            split=frame.id.map(self.splits),
            group=[group_of(sample, self.spec) for sample in samples],
            unit=group_paths,
        )
        return frame[["path", "label", "split", "group", "unit", "width", "height", "sha256"]]

    def duplicates(self) -> pd.DataFrame:
        """Return a table of the pairs of duplicate images, with the split that each image is in.

        For an image from one of the user's extra test sets, that set's name is shown as its split.
        """

        def describe(sample: Sample, test_set: str | None) -> tuple[object, ...]:
            split = test_set or self.splits[sample.id]
            return escape_path(sample.path), escape_formula(sample.label), split

        rows = [
            (pair.kind, pair.conflict, *describe(pair.first, name), *describe(pair.second, name))
            for name, pairs in ((None, self.pairs), *self.extra_pairs.items())
            for pair in pairs
        ]
        sides = [f"{side}{name}" for side in ("", "twin_") for name in ("path", "label", "split")]
        return pd.DataFrame(rows, columns=["kind", "conflicting_labels", *sides])

    def left_out_table(self) -> pd.DataFrame:
        """Return a table of the test images that are not scored, with the reason for each."""
        names = {probe: name or "test" for name, probe in self.probes.items()}
        rows = [
            (names[key], row, escape_path(path), why.detail)
            for row, by_set in {"all": self.left_out, **self.left_out_for}.items()
            for key, found in by_set.items()
            for path, why in sorted(found.items())
        ]
        return pd.DataFrame(rows, columns=["test_set", "models", "path", "reason"])

    def facts(self) -> dict[str, Any]:
        """Return the counts, excluded images and warnings that are stored in `datasheet.json`."""

        def causes(by_set: Mapping[str, Exclusions]) -> dict[str, dict[str, str]]:
            return {k: {p: why.cause for p, why in sorted(v.items())} for k, v in by_set.items()}

        tests, sequences = self.tests, self.tests.related.sequences
        extras = {name: self.probes[name] for name in tests.extras}
        leak_warnings = list(self._leaks())
        facts = {
            "images": len(self.index.samples),
            "layout": self.layout,
            "split": self.spec.name,
            "classes": self.classes,
            "rejected": len(self.rejected),
            "pairs": {kind: sum(t.kind == kind for t in self.pairs) for kind in KINDS},
            "conflicting_pairs": {
                kind: sum(t.kind == kind and t.conflict for t in self.pairs) for kind in KINDS
            },
            "with_twin_in_training": {
                split: {kind: len(ids) for kind, ids in found.items()}
                for split, found in self.leaks.items()
            },
            "sequences": {"count": len(sequences), "images": sum(map(len, sequences))},
            "skipped": self.skipped,
            "extra_tests": {n: extra_facts(tests, n, self.left_out[k]) for n, k in extras.items()},
            "shortcuts": self.shortcut_sheet.shortcuts,
            "differences": {name: self.shortcut_sheet.differences(name) for name in extras},
            "leaks": leak_warnings,
            "test_images": {BASE: len(tests.tested.samples)}
            | {key: len(tests.extras[name].related.samples) for name, key in extras.items()},
            "left_out": causes(self.left_out),
            "left_out_for": {row: causes(by_set) for row, by_set in self.left_out_for.items()},
            "groups": {BASE: tests.groups_in_test_split()}
            | {key: tests.groups_in(name) for name, key in extras.items()},
        }
        notes = left_out_notes(self.dataset, facts)
        return facts | {
            "warnings": [*shortcut_warnings(facts), *leak_warnings, *notes, *self._warnings()]
        }

    def _leaks(self) -> Iterator[str]:
        """Yield warnings that training and held-out images overlap, which inflates accuracy.

        These cover only overlap that the user's own choices cause, such as a `split` setting that
        puts copies of an image in different splits.
        """
        tests, sizes = self.tests, Counter(self.splits.values())
        matches = tests.related.matches(tests.positions_in("train"))
        entry = self.study.config.datasets[self.dataset]
        for split, title in SPLIT_TITLES.items():
            own = [matches[place] for place in tests.positions_in(split) if place in matches]
            if own and entry.names_its_split:
                copies = sum(match.is_copy for match in own)
                yield (
                    f"`split: {entry.split}` leaks, which inflates accuracy: {len(own):,} of "
                    f"{sizes[split]:,} {title} images have a copy in training ({copies:,}), or "
                    "else come from a video or sequence that is also in training "
                    f"({len(own) - copies:,}). Remove `split` to keep related images together."
                )
        groups = {sample.id: sample.group for sample in tests.related.samples}
        places = Counter(g for g, _ in {(g, self.splits[key]) for key, g in groups.items() if g})
        if divided := [group for group, count in places.items() if count > 1]:
            yield f"Groups in more than one split: {len(divided):,} ({first_few(divided)})."
        yield from (f"{row}: {seen.note}" for row, seen in tests.given.items() if seen.note)

    def _warnings(self) -> Iterator[str]:
        """Yield warnings about a dataset, such as rejected images, but not train-test overlap."""
        samples = self.index.samples
        places = {sample: self.splits[sample.id] for sample in samples}
        can_keep = bool(self.study.datasets[self.dataset].path) and self.spec.mode != "official"
        manifest = self.manifest().to_csv(index=False)
        if moved := moved_tests(self.dataset, manifest, places, self.index.kept, can_keep):
            yield moved
        yield from self.notes
        yield from (f"Skipped {line}." for line in self.skipped if "a hidden folder" in line)
        yield from extra_warnings(self.tests)
        if conflicts := [f"{t.first.path} and {t.second.path}" for t in self.pairs if t.conflict]:
            examples = first_few(conflicts, 2)
            yield f"Duplicates with different labels: {len(conflicts):,} ({examples})."
        if self.rejected:
            yield f"Rejected images: {len(self.rejected):,} ({first_few(self.rejected)})."
        if self.orphans:
            yield f"Label rows with no image: {len(self.orphans):,} ({first_few(self.orphans)})."
        yield from self._group_warnings()
        for split in SPLITS[1:]:
            if absent := [label for label, counts in self.classes.items() if not counts[split]]:
                yield f"The {split} split has no image of {first_few(absent)}."
        (largest, most), *_, (smallest, least) = Counter(p.label for p in samples).most_common()
        if most >= IMBALANCE * least:
            yield f"Class imbalance: {largest} has {most:,} images, and {smallest} {least:,}."
        size = self.study.config.train.image_size
        small = sum(min(sample.width, sample.height) < size for sample in samples)
        if self.study.config.datasets[self.dataset].augmentation.plain_crop:
            if 10 * small > len(samples):
                yield f"{small:,} images are under {size} px, so unscaled crops get black padding."
            large = sum(min(sample.width, sample.height) > 4 * size for sample in samples)
            if 2 * large > len(samples):
                yield (
                    f"Most images are over {4 * size} px, so an unscaled crop of {size} px will "
                    "often miss the object. Consider `augmentation: {plain_crop: false}`."
                )

    def _group_warnings(self) -> Iterator[str]:
        groups = {sample.id: group_of(sample, self.spec) for sample in self.index.samples}
        are_named = any(group and not group.startswith(COPIES_OF) for group in groups.values())
        if are_named and (alone := [key for key, group in groups.items() if not group]):
            yield f"Ungrouped images, split individually: {len(alone):,} ({first_few(alone)})."


def facts_of(graph: Graph, dataset: str) -> Facts:
    """Return a dataset's counts, unscored images and warnings, recomputing them if out of date.

    The dictionary is empty if these facts cannot be computed, for example because the images have
    not been copied into the cache yet.
    """
    path = Path(paths.DATA_FILES["facts"].format(dataset=dataset))
    with contextlib.suppress(UserError, OSError):
        if is_current(graph, "manifest", dataset):
            return dict(read_json(path))
    with contextlib.suppress(UserError):  # An extra test set's folder may have been moved.
        if graph.packs[dataset].is_done():
            return DataSheet(graph, dataset).facts()
    return {}
