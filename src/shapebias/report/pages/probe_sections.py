"""This module gathers the explanation, example images and tables of each probe for the report."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from shapebias.evaluation.probes.probe import probe_named
from shapebias.report.pages import galleries
from shapebias.report.tables.probe_tables import probes_table
from shapebias.report.tables.references import references_table
from shapebias.spec.registry.probes import KINDS
from shapebias.study.graph import Graph


def sections(graph: Graph, frame: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """Yield the report's section for each probe, except extra test sets, which go under results."""
    used = {
        *graph.study.config.probes,
        *(n for tasks in graph.probe_images.values() for n in tasks),
    }
    for name in (name for name in KINDS if name in used):
        probe, tables = probe_named(name), {}
        for names, part in frame[frame.probe == name].groupby(["dataset", "model"], sort=False):
            table = probes_table(graph.study, part, probe.caption)
            tables[", ".join(names)] = table.only(range(3, len(table.header)))
        yield {
            "name": name,
            "title": probe.title or name,
            "explanation": probe.explanation,
            "tables": tables,
            "examples": list(galleries.probe_examples(graph, name)),
            "references": references_table() if probe.has_references else None,
        }
