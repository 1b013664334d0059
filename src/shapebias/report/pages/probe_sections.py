"""This module gathers the report's section on each probe (test on edited images)."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from shapebias.evaluation.probes.probe import probe_named
from shapebias.report.analysis.frames import under_grid_models
from shapebias.report.figures.references import CAPTION, references_figure
from shapebias.report.pages import galleries, rendering
from shapebias.report.tables.probe_tables import probes_table
from shapebias.report.text.rows import part_title, row_titles
from shapebias.spec.registry.probes import KINDS
from shapebias.study.graph import Graph


def sections(graph: Graph, frame: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """Yield the report's section for each probe (a test of what a model relies on).

    The user's extra test sets get no section here, because they appear with the main results.
    """
    used = {
        *graph.study.config.probes,
        *(n for tasks in graph.probe_images.values() for n in tasks),
    }
    for name in (name for name in KINDS if name in used):
        probe, tables = probe_named(name), {}
        own = under_grid_models(graph.study, frame[frame.probe.isna() | (frame.probe == name)])
        for names, part in own.groupby(["dataset", "model"], sort=False):
            if (table := probes_table(graph.study, part, probe.caption)).rows:
                tables[part_title(graph.study, *names)] = table.only(range(2, len(table.header)))
        yield {
            "name": name,
            "title": probe.title or name,
            "explanation": probe.explanation,
            "tables": tables,
            "examples": list(galleries.probe_examples(graph, name)),
            "references": _beside_references(graph, frame[frame.probe == name])
            if probe.has_references
            else None,
        }


def _beside_references(graph: Graph, frame: pd.DataFrame) -> dict[str, Any] | None:
    """Return a figure that compares the study's shape biases with those of ImageNet classifiers."""
    study, own = graph.study, {}
    rows = under_grid_models(study, frame[frame.measure == "shape_bias"].dropna(subset="value"))
    for row in rows.itertuples():
        title = row_titles(study)[row.regime]
        if len(study.datasets) * len(study.config.shown_models) > 1:
            title = f"{part_title(study, row.dataset, row.model)}: {title}"
        own[title] = row.value, row.low, row.high
    return {"uri": rendering.figure_uri(references_figure(own)), "what": CAPTION} if own else None
