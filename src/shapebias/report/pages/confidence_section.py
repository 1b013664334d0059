"""The report's section on when to ask a person, for the model that each answer names."""

import shlex
from collections.abc import Iterator
from typing import Any

from matplotlib.figure import Figure

from shapebias.report.analysis.confidence import calibration_of
from shapebias.report.analysis.frames import CELL
from shapebias.report.analysis.outcomes import Outcome
from shapebias.report.figures.confidence_figure import confidence_figure
from shapebias.report.results import Results
from shapebias.report.tables.confidence_table import confidence_table
from shapebias.report.text.rows import model_title


def _models(results: Results) -> Iterator[tuple[Outcome, int]]:
    """Yield each answer's model and its seed, unless an earlier release scored it uncalibrated."""
    for best in filter(None, (answer.best for answer in results.answers.values())):
        seed = best.selected[0].spec.seed
        if seed in best.files and calibration_of(best, seed):
            yield best, seed


def figures(results: Results) -> Iterator[tuple[str, Figure]]:
    study = results.study
    for best, seed in _models(results):
        by_set = {study.test_sets[n]: own[seed] for n, own in best.by_test_set(study).items()}
        yield f"confidence/{best.cell.dataset}", confidence_figure(by_set)


def sections(results: Results) -> Iterator[dict[str, Any]]:
    study, frame = results.study, results.frames["confidence"]
    for best, seed in _models(results):
        rows = frame[(frame[CELL] == list(best.cell)).all(axis=1) & (frame.seed == seed)]
        run = shlex.quote(best.selected[0].folder.as_posix())
        yield {
            "dataset": best.cell.dataset,
            "model": model_title(study, best),
            "calibration": calibration_of(best, seed),
            "table": confidence_table(rows, study.test_sets),
            "command": f"shapebias predict {run} new_images --min-confidence 0.9",
        }
