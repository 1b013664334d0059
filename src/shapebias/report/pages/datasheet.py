"""This module writes a list of a dataset's images, and a page on its contents and problems."""

import sys
from pathlib import Path
from typing import Any

import pandas as pd

from shapebias.common.files import write_json, write_text
from shapebias.common.grouping import group_by
from shapebias.data.io.images import decode
from shapebias.data.sampling import spread_over_classes
from shapebias.data.splits.partition import Sample
from shapebias.data.splits.stratified import SPLITS
from shapebias.report.pages import rendering
from shapebias.report.pages.dataset_facts import DataSheet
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


def _page(sheet: DataSheet, facts: dict[str, Any]) -> str:
    """Return the HTML of a data sheet, with the images that it shows embedded."""
    shards, samples = sheet.shortcut_sheet.shards, sheet.samples

    def show(sample: Sample) -> str:
        return rendering.thumbnail_uri(decode(shards[sample.id], at_least=rendering.THUMBNAIL))

    def caption(sample: Sample) -> str:
        return f"{sample.path} ({sample.label}, {sample.role})"

    train = [sample for sample in samples if sample.role == "train"]
    pairs = group_by(sheet.pairs, lambda pair: pair.first.set)
    worst = sorted(
        pairs.pop(BASE, []), key=lambda t: (not t.conflict, t.kind, t.first.role == t.second.role)
    )
    totals = {split: sum(c[split] for c in sheet.classes.values()) for split in SPLITS}
    sizes = pd.DataFrame(samples)[["width", "height"]].quantile([0, 0.5, 1]).round().astype(int)
    counts = {"Pairs": facts["pairs"], "Pairs whose labels differ": facts["conflicting_pairs"]}
    for split, found in facts["with_twin_in_training"].items():
        counts[f"{SPLIT_TITLES[split].title()} images with a duplicate in training"] = found
    for name, own in pairs.items():
        counts[f"Pairs within {title_of(name)}"] = {k: sum(t.kind == k for t in own) for k in KINDS}
    return rendering.render(
        "datasheet.html",
        name=sheet.dataset,
        title=sheet.study.datasets[sheet.dataset].title,
        facts=facts,
        folds=sheet.study.config.folds,
        together=kept_together(sheet.table, sheet.study.config.datasets[sheet.dataset]),
        findings=list(sheet.shortcut_sheet.findings()),
        checked=len(sheet.shortcut_sheet.samples),
        side_by_side={
            title_of(n): list(sheet.shortcut_sheet.side_by_side(n))
            for n in sheet.shortcut_sheet.extra_tests
        },
        sequence_gallery=[
            ([show(samples[a]), show(samples[b])], [caption(samples[a]), caption(samples[b])])
            for a, b, *_ in sheet.table.sequences[:PAIRS_SHOWN]
        ],
        left_out=image_lists.left_out(sheet.tested).to_numpy().tolist(),
        class_rows=[
            [label, *c.values(), sum(c.values())]
            for label, c in (*sheet.classes.items(), ("All classes", totals))
        ],
        size_rows=[[side.title(), *sizes[side]] for side in sizes],
        contact_sheet=[
            ([show(sample)], [sample.label])
            for sample in spread_over_classes(train, sheet.spec.seed, CONTACT_IMAGES)
        ],
        duplicate_rows=[[title, *found.values()] for title, found in counts.items()],
        duplicate_gallery=[
            ([show(t.first), show(t.second)], [t.kind, caption(t.first), caption(t.second)])
            for t in worst[:PAIRS_SHOWN]
        ],
        rejected=[(title_of(row.set), row.path, row.cause) for row in sheet.rejected],
        most_rows=ROWS_SHOWN,
    )


def write_datasheet(graph: Graph, dataset: str) -> None:
    """Write a dataset's image list, summary page and lists of problems, and print its warnings."""
    sheet = DataSheet(graph, dataset)
    files = {key: Path(path.format(dataset=dataset)) for key, path in paths.DATA_FILES.items()}
    facts, table = sheet.facts(), sheet.table
    with stamped(graph, "manifest", dataset):
        lists = {
            "images": image_lists.images(sheet.folds),
            "manifest": image_lists.manifest(table, sheet.spec),
            "duplicates": image_lists.duplicates(table),
            "left_out": image_lists.left_out(sheet.tested),
            "shortcuts": sheet.shortcut_sheet.table(),
        }
        for name, frame in lists.items():
            write_text(files[name], frame.to_csv(index=False))
        keep_manifest(dataset)
        write_rejected(
            dataset, ((r.path, r.cause, r.set) for r in sheet.rejected), is_preview=False
        )
        write_json(files["facts"], facts)
        write_text(files["page"], _page(sheet, facts))
    for warning in facts["warnings"]:
        print(f"warning: {dataset}: {warning}", file=sys.stderr)
    print(f"The data sheet of {dataset} is {files['page']}", file=sys.stderr)
