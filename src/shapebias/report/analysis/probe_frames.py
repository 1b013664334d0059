"""This module computes the table of the best runs' scores on probes (tests on edited images)."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from shapebias.evaluation.probes.cues.evidence import has_both_cues
from shapebias.evaluation.probes.measures import Measure
from shapebias.evaluation.probes.probe import probe_named
from shapebias.evaluation.probes.stimuli import Checks
from shapebias.evaluation.statistics import FEW_HITS
from shapebias.report.analysis.frames import CELL, Rows, beside, frame_of
from shapebias.report.analysis.outcomes import FINAL, MISSING, PROVISIONAL, Outcome
from shapebias.spec.frozen import Study
from shapebias.spec.registry.regimes import BASE


def probes_frame(study: Study, outcomes: Sequence[Outcome]) -> pd.DataFrame:
    """Return every model's top-1 scores on every probe (a test on edited images), in percent."""
    by_cell = {outcome.cell: outcome for outcome in outcomes}
    found = {outcome.cell: outcome.probes for outcome in outcomes}
    is_finished = {
        o.cell: o.state == FINAL and all(task.is_done() for task in o.jobs.probings)
        for o in outcomes
    }

    def rows(outcome: Outcome) -> Rows:
        cell, base_cell = outcome.cell, beside(study, outcome.cell, BASE)
        other = by_cell.get(base_cell) if cell != base_cell else None
        of_base = other.on_images_of(outcome).probes if other else {}
        if not found[cell]:
            yield cell._asdict() | {"state": MISSING if outcome.state == FINAL else outcome.state}
        for probe, (measures, checks) in found[cell].items():
            base = of_base.get(probe)
            final = is_finished[cell] and (not base or is_finished[base_cell])
            shared = cell._asdict() | {"probe": probe, "state": FINAL if final else PROVISIONAL}
            shared["verdict"] = probe_named(probe).verdict(measures)
            for key, measure in measures.items():
                yield shared | _numbers(key, measure, base[0].get(key) if base else None, checks)

    columns = [*CELL, "probe", "condition", "measure", "value", "low", "high", "minus_base"]
    columns += ["minus_base_low", "minus_base_high", "images", "seeds", "hits", "few_hits", "state"]
    columns += ["cue_missing", "judge_shape", "judge_texture", "verdict", "only_prediction"]
    return frame_of((row for outcome in outcomes for row in rows(outcome)), columns)


def _numbers(
    key: tuple[str, str], measure: Measure, base: Measure | None, checks: Checks
) -> dict[str, Any]:
    """Return the table columns for one score on edited images.

    They hold its estimate, its counts, and its difference from the normally trained model's score.
    """
    condition, name = key
    row: dict[str, Any] = {
        "condition": condition,
        "measure": name,
        "images": len(measure.group_ids),
        "seeds": len(measure.values),
        "hits": round(measure.values.to_numpy().sum()) if name.endswith("_hits") else None,
        "few_hits": measure.denominator_hits is not None and measure.denominator_hits < FEW_HITS,
        "only_prediction": measure.only_prediction,
        **measure.estimate().in_percent(),
    }
    if base and (gap := measure.minus(base)):
        names = ("minus_base", "minus_base_low", "minus_base_high")
        row |= dict(zip(names, gap.in_percent().values(), strict=True))
    if name == "shape_bias" or name.endswith("_hits"):
        row["cue_missing"] = not has_both_cues(checks)
        row |= {f"judge_{cue}": check["value"] for cue, check in checks.get(condition, {}).items()}
    return row
