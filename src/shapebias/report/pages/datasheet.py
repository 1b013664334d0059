"""This module writes a list of a dataset's images, and a page on its contents and problems."""

import sys
from pathlib import Path
from typing import Any

import pandas as pd

from shapebias.common.errors import UserError
from shapebias.common.files import write_json, write_text
from shapebias.data.io.images import decode
from shapebias.data.sampling import spread_over_classes
from shapebias.data.splits.leaks import KINDS
from shapebias.data.splits.partition import Sample
from shapebias.data.splits.stratified import SPLITS
from shapebias.report.analysis.left_out import Facts, left_out_notes, left_out_of
from shapebias.report.pages import rendering
from shapebias.report.pages.dataset_facts import SPLIT_TITLES, DataSheet
from shapebias.spec import paths
from shapebias.spec.registry.regimes import BASE
from shapebias.study.graph import Graph
from shapebias.study.inputs.manifests import keep_manifest
from shapebias.study.inputs.rejects import write_rejected
from shapebias.study.storage.stamps import stamped

CONTACT_IMAGES, PAIRS_SHOWN, ROWS_SHOWN = 48, 12, 50


def _page(sheet: DataSheet, facts: dict[str, Any]) -> str:
    """Return the HTML of a data sheet, with the images that it shows embedded."""
    shards, samples = sheet.shards, sheet.tests.related.samples

    def show(sample: Sample) -> str:
        return rendering.thumbnail_uri(decode(shards[sample.id], at_least=rendering.THUMBNAIL))

    def caption(sample: Sample) -> str:
        return f"{sample.path} ({sample.label}, {sheet.splits[sample.id]})"

    train = [sample for sample in samples if sheet.splits[sample.id] == "train"]
    harmless = {t for t in sheet.pairs if sheet.splits[t.first.id] == sheet.splits[t.second.id]}
    worst = sorted(sheet.pairs, key=lambda t: (not t.conflict, t.kind, t in harmless))
    totals = {split: sum(c[split] for c in sheet.classes.values()) for split in SPLITS}
    sizes = pd.DataFrame(samples)[["width", "height"]].quantile([0, 0.5, 1]).round().astype(int)
    counts = {"Pairs": facts["pairs"], "Pairs whose labels differ": facts["conflicting_pairs"]}
    for split, found in facts["with_twin_in_training"].items():
        counts[f"{SPLIT_TITLES[split].title()} images with a duplicate in training"] = found
    for name, pairs in sheet.extra_pairs.items():
        counts[f"Pairs within {name}"] = {k: sum(t.kind == k for t in pairs) for k in KINDS}
    return rendering.render(
        "datasheet.html",
        name=sheet.dataset,
        title=sheet.study.datasets[sheet.dataset].title,
        facts=facts,
        findings=list(sheet.shortcut_sheet.findings()),
        checked=len(sheet.shortcut_sheet.samples),
        side_by_side={n: list(sheet.shortcut_sheet.side_by_side(n)) for n in sheet.tests.extras},
        sequence_gallery=[
            ([show(samples[a]), show(samples[b])], [caption(samples[a]), caption(samples[b])])
            for a, b, *_ in sheet.tests.related.sequences[:PAIRS_SHOWN]
        ],
        left_out=sheet.left_out_table().to_numpy().tolist(),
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
        rejected=[*sheet.rejected.items(), *sheet.orphans.items()],
        most_rows=ROWS_SHOWN,
    )


def _check_some_are_left(dataset: str, facts: Facts) -> None:
    """Raise a UserError if some model would have no test image left to be scored on."""
    for row in (None, *facts["left_out_for"]):
        if len(left_out_of(facts, BASE, [row] if row else [])) == facts["test_images"][BASE]:
            remedy = (
                f"Put images that {row} has not seen into a `test` folder, with `split: official`."
                if row
                else "Keep the test images out of training and out of `styles.path`."
            )
            notes = " ".join(left_out_notes(dataset, facts))
            raise UserError(f"No test image of {dataset} is left to score. {notes} {remedy}")


def write_datasheet(graph: Graph, dataset: str) -> None:
    """Write a dataset's image list, summary page and lists of problems, and print its warnings."""
    sheet = DataSheet(graph, dataset)
    files = {key: Path(path.format(dataset=dataset)) for key, path in paths.DATA_FILES.items()}
    _check_some_are_left(dataset, facts := sheet.facts())
    with stamped(graph, "manifest", dataset):
        write_text(files["manifest"], sheet.manifest().to_csv(index=False))
        keep_manifest(dataset)
        write_rejected(dataset, sheet.rejected | sheet.orphans)
        write_text(files["duplicates"], sheet.duplicates().to_csv(index=False))
        write_text(files["left_out"], sheet.left_out_table().to_csv(index=False))
        write_text(files["shortcuts"], sheet.shortcut_sheet.table().to_csv(index=False))
        write_json(files["facts"], facts)
        write_text(files["page"], _page(sheet, facts))
    for warning in facts["warnings"]:
        print(f"warning: {dataset}: {warning}", file=sys.stderr)
    print(f"The data sheet of {dataset} is {files['page']}", file=sys.stderr)
