"""What each cell has produced so far."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from shapebias.study import records
from shapebias.study.graph import Graph, Task
from shapebias.study.grid import Cell

FINAL, PROVISIONAL, MISSING = "final", "provisional", "missing"


@dataclass(frozen=True)
class Outcome:
    cell: Cell
    runs: dict[Task, records.Record | None]
    winner: Task | None  # among the runs that have finished
    predictions_file: Path | None  # that winner's

    @property
    def done(self) -> int:
        return sum(record is not None for record in self.runs.values())

    @property
    def state(self) -> str:
        complete = self.done == len(self.runs)
        if self.predictions_file:
            return FINAL if complete else PROVISIONAL
        return records.DIVERGED if complete and not self.winner else MISSING

    @cached_property
    def predictions(self) -> pd.DataFrame | None:
        if not self.predictions_file:
            return None
        text = dict.fromkeys(("path", "label", "predicted"), str)
        return pd.read_csv(self.predictions_file, dtype=text, keep_default_na=False)


def outcomes(graph: Graph) -> list[Outcome]:
    return [_outcome(graph, cell) for cell in graph.cells]


def _outcome(graph: Graph, cell: Cell) -> Outcome:
    runs = {run: run.record() for run in graph.runs[cell]}
    name = records.choose_winner({run.spec.folder: r for run, r in runs.items() if r})
    winner = next((run for run in runs if run.spec.folder == name), None)
    return Outcome(cell, runs, winner, _predictions(graph.selections[cell], winner))


def _predictions(selection: Task, winner: Task | None) -> Path | None:
    """Any selection of this cell serves, if it chose the same run for the same test sets."""
    if winner is None:
        return None
    wanted = selection.spec.model_dump(exclude={"runs"})
    others = sorted(selection.folder.parent.glob(f"*/{records.SELECTION}"))
    for path in (Path(selection.output), *others):
        record = records.read_record(path)
        if (
            record
            and record["winner"] == winner.spec.folder
            and selection.spec.model_validate(record["spec"]).model_dump(exclude={"runs"}) == wanted
            and path.stat().st_mtime >= Path(winner.output).stat().st_mtime
        ):
            return path.with_name(records.PREDICTIONS)
    return None
