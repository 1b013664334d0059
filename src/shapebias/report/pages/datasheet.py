"""A dataset's lists of images, and the page on its contents and problems."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from shapebias.common.files import write_json, write_text
from shapebias.common.grouping import group_by
from shapebias.common.spreadsheets import escape_formula
from shapebias.data.sampling import spread_over_classes
from shapebias.data.shortcuts.findings import Shortcut
from shapebias.data.shortcuts.properties import encoding_of
from shapebias.data.splits.partition import Sample
from shapebias.data.splits.stratified import SPLITS
from shapebias.report.analysis.dataset_facts import DataSheet
from shapebias.report.pages.rendering import Item, render, thumbnail
from shapebias.report.tables import image_lists
from shapebias.report.tables.image_lists import KINDS
from shapebias.report.text.wording import kept_together
from shapebias.spec import paths
from shapebias.spec.registry.regimes import BASE
from shapebias.study.graph import Graph
from shapebias.study.inputs.checks import write_rejected
from shapebias.study.inputs.manifests import keep_manifest
from shapebias.study.inputs.sets import title_of
from shapebias.study.inputs.tables import SPLIT_TITLES
from shapebias.study.storage.stamps import stamped

CONTACT_IMAGES, PAIRS_SHOWN, ROWS_SHOWN = 48, 12, 50
SHOWN, SHOWN_PER_CLASS, SHOWN_CLASSES = 8, 4, 30


def write_datasheet(graph: Graph, dataset: str) -> None:
    """Write the files under `results/data/`, and print the notes and warnings."""
    sheet = DataSheet(graph, dataset)
    files = {key: Path(path.format(dataset=dataset)) for key, path in paths.DATA_FILES.items()}
    facts = sheet.facts()
    shortcuts = [(cue, escape_formula(label), round(auc, 4)) for cue, label, auc in sheet.shortcuts]
    lists = {
        "images": image_lists.images(sheet.folds),
        "manifest": image_lists.manifest(sheet.table, sheet.spec),
        "duplicates": image_lists.duplicates(sheet.table),
        "left_out": image_lists.left_out(sheet.tested),
        "shortcuts": pd.DataFrame(shortcuts, columns=["cue", "class", "auc"]),
    }
    with stamped(graph, "manifest", dataset):
        for name, frame in lists.items():
            write_text(files[name], frame.to_csv(index=False))
        keep_manifest(dataset)
        write_rejected(
            dataset, ((r.path, r.cause, r.set) for r in sheet.rejected), is_preview=False
        )
        write_json(files["facts"], facts)
        write_text(files["page"], _page(sheet, facts))
    for note in facts["notes"]:
        print(f"note: {dataset}: {note}", file=sys.stderr)
    for warning in facts["warnings"]:
        print(f"warning: {dataset}: {warning}", file=sys.stderr)
    print(f"The data sheet of {dataset} is {files['page']}", file=sys.stderr)


def _page(sheet: DataSheet, facts: dict[str, Any]) -> str:
    def pair(two: list[Sample], *lines: str) -> Item:
        captions = (f"{row.path} ({row.label}, {row.role})" for row in two)
        return [thumbnail(sheet.shards[row.id]) for row in two], [*lines, *captions]

    pairs = group_by(sheet.pairs, lambda pair: pair.first.set)
    worst = pairs.pop(BASE, [])
    worst.sort(key=lambda t: (not t.conflict, t.kind, t.first.role == t.second.role))
    counts = {"Pairs": facts["pairs"], "Pairs whose labels differ": facts["conflicting_pairs"]}
    for split, found in facts["with_twin_in_training"].items():
        counts[f"{SPLIT_TITLES[split].title()} images with a duplicate in training"] = found
    for name, own in pairs.items():
        counts[f"Pairs within {title_of(name)}"] = {k: sum(t.kind == k for t in own) for k in KINDS}
    totals = {split: sum(c[split] for c in sheet.classes.values()) for split in SPLITS}
    classes = [*sheet.classes.items(), ("All classes", totals)]
    sizes = pd.DataFrame(sheet.samples)[["width", "height"]].quantile([0, 0.5, 1]).round()
    contact = spread_over_classes(sheet.table.split("train"), sheet.spec.seed, CONTACT_IMAGES)
    starts = [[sheet.samples[n] for n in run[:2]] for run in sheet.table.sequences[:PAIRS_SHOWN]]
    return render(
        "datasheet.html",
        name=sheet.dataset,
        title=sheet.study.datasets[sheet.dataset].title,
        facts=facts,
        folds=sheet.study.config.folds,
        together=kept_together(sheet.table, sheet.entry),
        findings=[(each, list(_shortcut(sheet, each))) for each in sheet.shortcuts[:SHOWN_CLASSES]],
        checked=len(sheet.checked),
        side_by_side={title_of(n): list(_side_by_side(sheet, n)) for n in sheet.extra_tests},
        sequence_gallery=list(map(pair, starts)),
        left_out=image_lists.left_out(sheet.tested).to_numpy().tolist(),
        class_rows=[[label, *c.values(), sum(c.values())] for label, c in classes],
        size_rows=[[side.title(), *sizes[side].astype(int)] for side in sizes],
        contact_sheet=[([thumbnail(sheet.shards[row.id])], [row.label]) for row in contact],
        duplicate_rows=[[title, *found.values()] for title, found in counts.items()],
        duplicate_gallery=[pair(two, kind) for kind, *two in worst[:PAIRS_SHOWN]],
        rejected=[(title_of(row.set), row.path, row.cause) for row in sheet.rejected],
        most_rows=ROWS_SHOWN,
    )


def _shortcut(sheet: DataSheet, shortcut: Shortcut) -> Iterator[list[Item]]:
    """Yield a gallery of the class that a shortcut gives away, and one of the other classes."""

    def item(row: Sample) -> Item:
        data, lines = sheet.shards[row.id], [row.label]
        if shortcut.cue in ("size", "aspect_ratio"):
            lines.append(f"{row.width} x {row.height} px")
        elif shortcut.cue in ("format", "quality"):
            lines.append(encoding_of(data))
        return [thumbnail(data)], lines

    for is_own in (True, False):
        rows = [row for row in sheet.checked if (row.label == shortcut.label) == is_own]
        yield list(map(item, spread_over_classes(rows, sheet.study.config.seed, SHOWN)))


def _side_by_side(sheet: DataSheet, name: str) -> Iterator[tuple[str, list[str], list[str]]]:
    """Yield each class of an extra test set, with images from the dataset and from that set."""
    source = group_by(sheet.checked, lambda row: row.label)
    tested = (row for row in sheet.tested.images_of(name) if row.role == "test")
    for label, rows in sorted(group_by(tested, lambda row: row.label).items())[:SHOWN_CLASSES]:
        own = [thumbnail(sheet.shards[row.id]) for row in source[label][:SHOWN_PER_CLASS]]
        drawn = spread_over_classes(rows, sheet.study.config.seed, SHOWN_PER_CLASS)
        yield label, own, [thumbnail(sheet.extra_tests[name][row.id]) for row in drawn]
