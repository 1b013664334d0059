"""A study's results so far. Each table is computed once, when it is first asked for."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pkgutil import resolve_name

import pandas as pd

from shapebias.report.analysis import dataset_facts
from shapebias.report.analysis.answer import Answer
from shapebias.report.analysis.left_out import Facts, score_notes
from shapebias.report.analysis.metrics import Metrics, metrics_of
from shapebias.report.analysis.outcomes import Examined, Outcome, outcomes
from shapebias.report.tables.formats import Table
from shapebias.report.text.rows import part_title, provenance_notes
from shapebias.report.text.wording import FIRST_FOLD_ONLY
from shapebias.spec.frozen import Study
from shapebias.spec.records import Record
from shapebias.spec.registry.regimes import BASE
from shapebias.spec.registry.tables import TABLES
from shapebias.study.graph import Graph
from shapebias.study.grid import Cell


class Results:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.study = graph, graph.study
        self.images = {name: dataset_facts.table_if_any(graph, name) for name in graph.packs}
        self.outcomes = outcomes(graph, self.images)
        self.is_complete = all(outcome.is_complete for outcome in self.outcomes)
        self._frames: dict[str, pd.DataFrame] = {}

    def frame(self, name: str) -> pd.DataFrame:
        """Return the content of a CSV file, by its name in `TABLES`."""
        if name not in self._frames:
            function = resolve_name(f"shapebias.report.analysis.{TABLES[name].function}")
            self._frames[name] = function(self)
        return self._frames[name]

    def table(self, name: str) -> Table:
        """Return a table of `TABLES` for people to read."""
        if not TABLES[name].layout:
            return Table.of_frame(self.frame(name), TABLES[name].caption)
        table: Table = resolve_name(f"shapebias.report.tables.{TABLES[name].layout}")(self)
        return table

    def standalone(self, table: Table) -> Table:
        """Add the notes that a table needs outside the report."""
        notes = [line for pair in self.images.items() for line in score_notes(*pair)]
        if self.study.config.folds:
            notes.append(FIRST_FOLD_ONLY.format(folds=self.study.config.folds))
        return replace(table, provenance=provenance_notes(self.study), notes=[*table.notes, *notes])

    def beside(self, outcome: Outcome, row: str) -> Outcome | None:
        """Return the results of another row with which an outcome is compared, on its images."""
        config = self.study.config
        if row not in config.rows or row == outcome.cell.regime:
            return None
        model = config.rows[row].model or config.shown_under(outcome.cell.model)
        cell = Cell(outcome.cell.dataset, model, row)
        return next((o.on_images_of(outcome) for o in self.outcomes if o.cell == cell), None)

    @cached_property
    def facts(self) -> dict[str, Facts]:
        return {name: dataset_facts.facts_of(self.graph, name) for name in self.graph.packs}

    @cached_property
    def answers(self) -> dict[str, Answer]:
        return {
            name: Answer([outcome for outcome in self.outcomes if outcome.cell.dataset == name])
            for name in self.study.config.grid.datasets
        }

    @cached_property
    def causes(self) -> dict[Cell, dict[str, Examined]]:
        return {
            o.cell: o.examined(dataset_facts.shortcut_warnings(self.facts[o.cell.dataset]))
            for o in self.outcomes
            if o.jobs.causes
        }

    @cached_property
    def metrics(self) -> list[Metrics]:
        return [each for outcome in self.outcomes for each in metrics_of(outcome)]

    @property
    def records(self) -> list[Record]:
        return [record for outcome in self.outcomes for record in outcome.records]

    @property
    def classes(self) -> dict[str, list[str]]:
        return {o.cell.dataset: record["classes"] for o in self.outcomes for record in o.records}

    def parts(self) -> Iterator["Part"]:
        for dataset in self.answers:
            yield from (Part(self, dataset, model) for model in self.study.config.shown_models)


class Part:
    """The rows that the report shows together: those of one dataset and one model of the grid."""

    def __init__(self, results: Results, dataset: str, model: str) -> None:
        self.results, self.study = results, results.study
        self.dataset, self.model = dataset, model
        self.title, self.answer = part_title(self.study, dataset, model), results.answers[dataset]
        self.place = f"{dataset}/{model}"  # Its figures are saved under this name.
        self.test_sets = self.study.test_sets_of(dataset)
        shown_under = self.study.config.shown_under
        self.outcomes = [o for o in self.answer.outcomes if shown_under(o.cell.model) == model]

    def frame(self, name: str) -> pd.DataFrame:
        frame = under_grid_models(self.study, self.results.frame(name))
        return frame[(frame.dataset == self.dataset) & (frame.model == self.model)]

    @property
    def main_rows(self) -> list[Outcome]:
        """Base and the answer's model, or every row if Base has no result."""
        if not any(o.files and o.cell.regime == BASE for o in self.outcomes):
            return self.outcomes
        return [o for o in self.outcomes if o.cell.regime == BASE or o is self.answer.best]


def under_grid_models(study: Study, frame: pd.DataFrame) -> pd.DataFrame:
    """Give each row the model of the grid that it is shown beside."""
    return frame.assign(model=list(map(study.config.shown_under, frame.model)))
