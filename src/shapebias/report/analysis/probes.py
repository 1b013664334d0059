"""The content of `tables/probes.csv`."""

from collections.abc import Iterator

import pandas as pd

from shapebias.evaluation.probes.cues.evidence import has_both_cues
from shapebias.evaluation.probes.probe import probe_named
from shapebias.evaluation.statistics import FEW_HITS
from shapebias.report.analysis.frames import TableRow, frame_of, in_percent
from shapebias.report.analysis.outcomes import CELL, FINAL, MISSING, PROVISIONAL, Outcome
from shapebias.report.results import Results
from shapebias.spec.registry.regimes import BASE


def probes(results: Results) -> pd.DataFrame:
    rows = []
    for outcome in results.outcomes:
        names, base = outcome.cell._asdict(), results.beside(outcome, BASE)
        if not outcome.probes:
            rows.append(names | {"state": MISSING if outcome.state == FINAL else outcome.state})
        for probe in outcome.probes:
            rows += [names | row for row in _rows(outcome, base, probe)]
    columns = [*CELL, "probe", "condition", "measure", "value", "low", "high", "minus_base"]
    columns += ["minus_base_low", "minus_base_high", "images", "seeds", "hits", "few_hits", "state"]
    columns += ["cue_missing", "judge_shape", "judge_texture", "verdict", "only_prediction"]
    return frame_of(rows, columns)


def _rows(outcome: Outcome, base: Outcome | None, probe: str) -> Iterator[TableRow]:
    measures, (_, checks) = outcome.probes[probe], outcome.probe_predictions[probe]
    of_base = base.probes.get(probe, {}) if base else {}
    used = [outcome, base] if base and of_base else [outcome]
    is_final = all(o.state == FINAL and all(t.is_done() for t in o.jobs.probings) for o in used)
    shared = {"probe": probe, "verdict": probe_named(probe).verdict(measures)}
    shared["state"] = FINAL if is_final else PROVISIONAL
    for (condition, name), measure in measures.items():
        other, hits = of_base.get((condition, name)), measure.denominator_hits
        row: TableRow = shared | {
            "condition": condition,
            "measure": name,
            "images": len(measure.group_ids),
            "seeds": len(measure.values),
            "hits": round(measure.values.to_numpy().sum()) if name.endswith("_hits") else None,
            "few_hits": hits is not None and hits < FEW_HITS,
            "only_prediction": measure.only_prediction,
            **measure.estimate().in_percent(),
            **in_percent(measure.minus(other) if other else None, "minus_base", "minus_base_"),
        }
        if name == "shape_bias" or name.endswith("_hits"):
            row["cue_missing"] = not has_both_cues(checks)
            row |= {f"judge_{cue}": own["value"] for cue, own in checks.get(condition, {}).items()}
        yield row
