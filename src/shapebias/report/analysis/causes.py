"""Reads the experiment on causes, and adds what the data sheet and the probe `cues` found."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from shapebias.evaluation.causes.evidence import (
    COLUMNS,
    SHORTCUT,
    Explanation,
    explain,
    findings_in,
)
from shapebias.evaluation.probes.cues.verdict import verdict_of
from shapebias.report.analysis.outcomes import Outcome, read_predictions
from shapebias.report.text.shortcuts import shortcut_warnings
from shapebias.spec import records
from shapebias.spec.frozen import Study
from shapebias.spec.registry.probes import CUES
from shapebias.study.grid import Cell


class Examined(NamedTuple):
    explanation: Explanation
    pictures: dict[str, Path]


def examined(study: Study, outcome: Outcome) -> dict[str, Examined]:
    """Return the result on each shifted set, by its title, or nothing until the job is done."""
    task = outcome.jobs.causes
    record = task.record() if task and task.is_done() else None
    if not (task and record and record["sets"]):
        return {}
    findings = {}
    if shortcuts := shortcut_warnings(outcome.facts):
        findings[SHORTCUT] = " ".join(shortcuts)
    if CUES in outcome.probes:
        findings |= findings_in(verdict_of(outcome.probes[CUES][0]))
    predictions, found = read_predictions(task.folder / records.PREDICTIONS), {}
    for title, name in study.shifted_sets(outcome.cell.dataset).items():
        if own := record["sets"].get(name):
            explanation = explain(own["differences"], predictions[predictions.test_set == name])
            pictures = {kind: task.folder / file for kind, file in own["pictures"].items()}
            found[title] = Examined(explanation.with_findings(findings), pictures)
    return found


def causes_frame(causes: Mapping[Cell, Mapping[str, Examined]]) -> pd.DataFrame:
    rows = [
        {**cell._asdict(), "test_set": title, **row}
        for cell, sets in causes.items()
        for title, found in sets.items()
        for row in found.explanation.rows()
    ]
    return pd.DataFrame(rows, columns=[*Cell._fields, "test_set", *COLUMNS])
