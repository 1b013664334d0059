"""Decides from an experiment's predictions which differences cause a drop in accuracy."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shapebias.evaluation import statistics
from shapebias.evaluation.probes.cues.verdict import Verdict
from shapebias.evaluation.statistics import LEVEL, UNDEFINED, Estimate
from shapebias.evaluation.variance import Values

SCALE, COLOUR, SHARPNESS, TOGETHER = "scale", "colour", "sharpness", "together"
CLASS_SHARES, SHORTCUT = "class_shares", "shortcut"
UNDONE, APPLIED, UNEDITED = "undone", "applied", "none"
LEAST_POINTS = 5  # A cause must be worth this much accuracy.
LARGE_DROP = 10  # So many points call for an explanation and a next step.
# Each side is scored at most five times, so a shifted set costs at most 2,500 forward passes.
MOST_IMAGES = 250
COLUMNS = (
    *("cause", "size", "description", "points_won_back", "low", "high", "p_holm"),
    *("points_lost", "lost_low", "lost_high", "lost_p_holm", "named", "drop", "unexplained"),
)


@dataclass(frozen=True)
class Cause:
    """A possible cause, with its evidence in points of accuracy."""

    name: str
    description: str
    size: float = math.nan
    won_back: Estimate = UNDEFINED  # on the shifted images, by undoing it
    lost: Estimate = UNDEFINED  # on the source's test images, by applying it
    named: bool = False


class Explanation(NamedTuple):
    """Why a model fails on one shifted set. Without its labels, the drop is not known."""

    causes: list[Cause]  # in order of importance
    source_accuracy: float
    accuracy: float
    unexplained: float  # points of the drop
    images: tuple[int, int]  # of the source and of the shifted set
    is_clear: bool  # Whether the drop is significant.

    @property
    def drop(self) -> float:
        return self.source_accuracy - self.accuracy

    @property
    def named(self) -> list[Cause]:
        return [cause for cause in self.causes if cause.named]

    def with_findings(self, findings: Mapping[str, str]) -> "Explanation":
        """Add what no edit can test, such as a shortcut. It is named if a large drop is left."""
        is_left = self.is_clear and self.unexplained >= LARGE_DROP
        added = [Cause(name, text, named=is_left) for name, text in findings.items()]
        return self._replace(causes=sorted([*self.causes, *added], key=lambda c: not c.named))

    def rows(self) -> list[dict[str, Any]]:
        """Return the rows of `causes.csv`, with None for what was not measured."""
        rows = ((c.name, c.size, c.description, *c.won_back, *c.lost, c.named) for c in self.causes)
        return [
            dict(zip(COLUMNS, map(_stored, (*row, self.drop, self.unexplained)), strict=True))
            for row in rows
        ]


def findings_in(verdict: Verdict | None) -> dict[str, str]:
    """Return the verdict of the probe `cues` as a finding, if it could explain a drop."""
    if verdict and verdict.name in ("texture", "background"):
        return {verdict.name: verdict.reason}
    return {}


def _stored(value: object) -> object:
    if isinstance(value, float):
        return None if math.isnan(value) else float(f"{value:.4g}")
    return value


def explain(differences: Mapping[str, Any], predictions: pd.DataFrame) -> Explanation:
    """Weigh the evidence of one `Trial`."""
    tables = dict(list(predictions.groupby(["direction", "edit"])))
    source, shifted = tables[APPLIED, UNEDITED], tables.get((UNDONE, UNEDITED))
    won_back, lost = _changes(tables, UNDONE), _changes(tables, APPLIED)
    causes = [
        Cause(name, text, size, won_back.get(name, UNDEFINED), lost.get(name, UNDEFINED))
        for name, size, text in _sizes(differences, TOGETHER in {*won_back, *lost})
    ]
    if shifted is not None:
        causes.append(_class_shares(source, shifted))
    source_accuracy = 100 * float(_hits(source).mean())
    accuracy = math.nan if shifted is None else 100 * float(_hits(shifted).mean())

    drop = source_accuracy - accuracy
    # Undoing is the direct evidence, so those causes come first.
    undone = sorted((c for c in causes if _is_clear(c.won_back)), key=lambda c: -c.won_back.value)
    explained = [0, *(cause.won_back.value for cause in undone)]
    named = list(undone)
    if shifted is None or drop - max(explained) >= LEAST_POINTS:
        # If undoing an edit failed, its estimate may be wrong. Applying it then counts only if the
        # sets end up alike, as after a crop, which no edit can take back.
        doubtful = {*won_back, TOGETHER} if won_back and not differences["is_whole"] else set()
        applied = [c for c in causes if _is_clear(c.lost) and c.name not in doubtful]
        named += sorted((c for c in applied if c not in undone), key=lambda c: -c.lost.value)
        explained += [cause.lost.value for cause in applied]
    if any(cause.name != TOGETHER for cause in named):
        named = [cause for cause in named if cause.name != TOGETHER]
    # The largest effect counts. A sum would count twice the images that several edits spoil.
    unexplained = float(np.maximum(drop - max(explained), 0))
    ordered = [replace(c, named=True) for c in named] + [c for c in causes if c not in named]
    counts = len(source), 0 if shifted is None else len(shifted)
    is_clear = shifted is not None and _falls_clearly(source, shifted)
    return Explanation(ordered, source_accuracy, accuracy, unexplained, counts, is_clear)


def _falls_clearly(source: pd.DataFrame, shifted: pd.DataFrame) -> bool:
    """Compare two independent accuracies by Newcombe's interval."""
    first, second = (statistics.proportion(_hits(t), list(t.unit)) for t in (source, shifted))
    margin = math.hypot(first.value - first.low, second.high - second.value)
    return first.value - second.value > margin


def _is_clear(change: Estimate) -> bool:
    return change.value >= LEAST_POINTS and change.p < LEVEL


def _hits(table: pd.DataFrame) -> Values:
    return np.array([table.predicted == table.label], float)


def _in_points(change: Estimate, p: float) -> Estimate:
    return Estimate(100 * change.value, 100 * change.low, 100 * change.high, p)


def _changes(tables: Mapping[Any, pd.DataFrame], direction: str) -> dict[str, Estimate]:
    """Return the points that each edit wins back or loses, with Holm's corrected p-values."""
    found = {}
    for (own, name), table in tables.items():
        if own == direction and name != UNEDITED:
            edited, unedited = _hits(table), _hits(tables[direction, UNEDITED])
            pair = (edited, unedited) if direction == UNDONE else (unedited, edited)
            found[name] = statistics.difference(*pair, list(table.unit))
    corrected = statistics.holm([change.p for change in found.values()])
    return {name: _in_points(found[name], p) for name, p in zip(found, corrected, strict=True)}


def _sizes(differences: Mapping[str, Any], together: bool) -> list[tuple[str, float, str]]:
    """Return each difference's name, its size, and that size in words."""
    zoom, change, coarseness = (float(differences[name]) for name in (SCALE, COLOUR, SHARPNESS))
    scale = colour = sharpness = "no clear difference"
    if zoom != 1:
        scale = f"{zoom:g} times as large"
    if change:
        before, after = (" ".join(map(str, rgb)) for rgb in differences["mean_rgb"])
        colour = f"{change:.0f} levels of 255 apart; mean RGB from {before} to {after}"
    if coarseness > 1:
        sharpness = f"blurred, with {coarseness:g} times lower resolution"
    elif coarseness < 1:
        sharpness = f"sharper, with {1 / coarseness:g} times higher resolution"
    sizes = [(SCALE, zoom, scale), (COLOUR, change, colour), (SHARPNESS, coarseness, sharpness)]
    return [*sizes, (TOGETHER, math.nan, "all of these at once")] if together else sizes


def _class_shares(source: pd.DataFrame, shifted: pd.DataFrame) -> Cause:
    """Return what the source's accuracy loses if its classes get the shifted set's shares."""
    own, other = (table.label.value_counts(normalize=True) for table in (source, shifted))
    gaps = other.sub(own, fill_value=0)
    name = gaps.abs().idxmax()
    text = f"'{name}' goes from {own.get(name, 0):.0%} to {other.get(name, 0):.0%}"
    weights = source.label.map(other / own).fillna(0).to_numpy()
    lost = UNDEFINED
    if weights.any():
        hits, groups = _hits(source), list(source.unit)
        weighted = statistics.linearised(hits * weights, np.array([weights]))
        change = statistics.mean(hits - weighted, groups, (-1, 1))
        lost = _in_points(change, change.p)
    return Cause(CLASS_SHARES, text, 100 * abs(float(gaps[name])), lost=lost)
