"""This module computes all of a study's result tables once, for the pages and files to share."""

from dataclasses import replace

import pandas as pd

from shapebias.report.analysis import frames, paper, probe_frames
from shapebias.report.analysis.answer import Answer
from shapebias.report.analysis.causes import causes_frame, examined
from shapebias.report.analysis.confidence import confidence_frame
from shapebias.report.analysis.left_out import score_notes
from shapebias.report.analysis.metric_frames import metrics_of
from shapebias.report.analysis.outcomes import outcomes
from shapebias.report.pages.dataset_facts import facts_of, table_if_any
from shapebias.report.tables import accuracy_tables, answer_tables, metric_tables, probe_tables
from shapebias.report.tables.accuracy_tables import provenance_notes
from shapebias.report.tables.formats import Table
from shapebias.report.text.folds import FIRST_FOLD_ONLY, about_folds
from shapebias.study.graph import Graph


class Results:
    """This holds a study's results, both as data frames and as tables formatted for reading."""

    def __init__(self, graph: Graph) -> None:
        study = self.study = graph.study
        self.facts = {name: facts_of(graph, name) for name in graph.packs}
        self.images = {name: table_if_any(graph, name) for name in graph.packs}
        self.notes = [line for pair in self.images.items() for line in score_notes(*pair)]
        self.notes += about_folds(study, FIRST_FOLD_ONLY)
        self.outcomes = found = outcomes(graph, self.images, self.facts)
        self.causes = {o.cell: examined(study, o) for o in found if o.jobs.causes}
        summary = frames.summary_frame(study, found)
        self.answers = {
            name: Answer(study, [outcome for outcome in found if outcome.cell.dataset == name])
            for name in study.config.grid.datasets
        }
        metrics, self.curves = metrics_of(study, found)
        self.frames = {
            "answer": answer_tables.answer_frame(self.answers.values()),
            "summary": summary,
            "metrics": metrics,
            "runs": frames.runs_frame(study, found),
            "search": frames.search_frame(found),
            "comparisons": frames.comparisons_frame(study, found),
            "per_class": frames.per_class_frame(study, found),
            "confusion": frames.confusion_frame(study, found),
            "label_curve": frames.label_curve_frame(study, found),
            "confidence": confidence_frame(study, found),
            "causes": causes_frame(self.causes),
            "paper": paper.paper_frame(study, summary),
            "probes": probe_frames.probes_frame(study, found),
            **{name: frames.regime_frame(study, summary, name) for name in study.config.rows},
        }
        self.tables = {
            "answer": answer_tables.answer_table(list(self.answers.values())),
            "summary": accuracy_tables.summary_table(study, summary),
            "metrics": metric_tables.overall_table(study, metrics, [*frames.CELL, "test_set"]),
            "comparisons": accuracy_tables.comparisons_table(study, self.frames["comparisons"]),
            "paper": accuracy_tables.paper_table(study, self.frames["paper"]),
            "probes": probe_tables.probes_table(study, self.frames["probes"]),
            **{
                n: accuracy_tables.regime_table(study, self.frames[n], n) for n in study.config.rows
            },
        }
        self.classes = {
            outcome.cell.dataset: record["classes"]
            for outcome in found
            for record in filter(None, outcome.runs.values())
        }
        self.is_complete = all(outcome.is_complete for outcome in found)

    def standalone(self, name: str) -> Table:
        """Return a table with the notes that it needs outside the report."""
        table = self.tables[name]
        return replace(
            table, provenance=provenance_notes(self.study), notes=[*table.notes, *self.notes]
        )

    def part(self, name: str, dataset: str, model: str) -> pd.DataFrame:
        """Return the rows of the named data frame that are shown for one dataset and model."""
        frame = frames.under_grid_models(self.study, self.frames[name])
        return frame[(frame.dataset == dataset) & (frame.model == model)]
