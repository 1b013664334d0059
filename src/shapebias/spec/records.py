"""The records of runs, and their ranking by validation score."""

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from shapebias.common.digests import Problem, problems_in
from shapebias.common.files import check_format, read_json, write_json
from shapebias.spec.migrations import migrate_run_spec, without_placeholders
from shapebias.spec.registry.regimes import GIVEN, KINDS
from shapebias.spec.specs import FittedSpec, GivenSpec, HeadSpec, ModelSpec, RunSpec

RECORD_FORMAT = 1
RUN, HISTORY, MODEL = "run.json", "history.csv", "model.safetensors"
SELECTION, PREDICTIONS = "selection.json", "predictions.csv"
CONTROL = "control.csv"  # The predictions for the test crops without stylization.
EXTRA_TESTS = "extra_tests.csv"  # The predictions for all extra test sets.
PREDICTION_COLUMNS = ("path", "test_set", "label", "predicted", "confidence", "rank", "unit")
PROBABILITY = "p_"  # After those columns, each class has one with this prefix to its name.
PAINTINGS = "paintings.json"  # Each shard of a style bank has this file.
ITEMS = "items.json"  # This file lies beside a probe's images, and lists them.
FINISHED, DIVERGED = "finished", "diverged"
PAUSED = "paused"  # Only the record of a rung has this state. It lies beside the run's own.
LIVE = "progress.json"  # An unfinished run writes this file for `shapebias status`.
# A copy of `run.json`, which Snakemake deletes if the job is killed after its work is done.
SPARE = ".run.json"
# These files are derived from a run's model and images, and may be added later.
FAMILIARITY, CALIBRATION = DERIVED = ("familiarity.safetensors", "calibration.json")
PRUNED = "pruned.json"  # This file says that the model was deleted on purpose.

Record = dict[str, Any]
K = TypeVar("K")


def write_record(folder: Path, record: Record) -> None:
    for name in (SPARE, RUN):
        write_json(folder / name, {"format": RECORD_FORMAT, **record})


def read_record(path: Path) -> Record | None:
    try:
        record: Record = read_json(path)
    except FileNotFoundError:
        return None
    check_format(path, record.get("format"), RECORD_FORMAT)
    return record


def spec_of(record: Record) -> ModelSpec:
    if record["spec"]["regime"] == GIVEN:
        return GivenSpec(**without_placeholders(record["spec"], GivenSpec))
    return fitted_spec_of(record)


def fitted_spec_of(record: Record) -> FittedSpec:
    method = KINDS.get(record["spec"]["regime"])  # A fork may have added the regime.
    if method and method.is_head:
        return HeadSpec(**without_placeholders(record["spec"], HeadSpec))
    return RunSpec(**migrate_run_spec(record["spec"]))


def restore_record(folder: Path) -> bool:
    """Restore a finished run's record from its spare copy, unless another file is missing."""
    record = read_record(folder / SPARE)
    if record is None:
        return False
    needed = [HISTORY, MODEL] if record["state"] == FINISHED else [HISTORY]
    if is_complete := all((folder / name).exists() for name in needed):
        write_json(folder / RUN, record)
    return is_complete


def model_problem(folder: Path, record: Record) -> Problem | None:
    stored = {MODEL: [0, record["model_sha256"]]} if record.get("model_sha256") else {}
    return next(problems_in(folder, stored), None)


def selection_score(scores: Mapping[str, Any]) -> tuple[float, float]:
    """Return the pair that ranks epochs or runs: validation accuracy, and negative loss for ties.

    Only a run with `select_by: balanced` records the balanced accuracy. A run with a teacher
    records `val_score`, the mean of its accuracy and of its agreement with the teacher on the
    target images.
    """
    accuracy = scores.get("val_balanced", scores["val_top1"])
    return scores.get("val_score", accuracy), -scores["val_loss"]


def best_of(history: Sequence[Mapping[str, float]]) -> Record:
    """Return a run's state, and its best epoch with its scores unless it diverged."""
    is_finite = all(math.isfinite(value) for row in history for value in row.values())
    best = max(history, key=selection_score) if is_finite else {}
    return {
        "state": FINISHED if is_finite else DIVERGED,
        "best_epoch": int(best["epoch"]) if is_finite else None,
        **{key: best.get(key) for key in ("val_top1", "val_top5", "val_loss")},
        **{key: best[key] for key in best.keys() & {"val_balanced", "val_score"}},
        "epochs": len(history),
    }


def at_rung(epochs: int, history: Sequence[Mapping[str, float]], run: Record) -> Record:
    """Return a run's record as it would have been, had it paused after `epochs`."""
    record = best_of(history[:epochs])
    share = record["epochs"] / len(history)
    return {
        "format": RECORD_FORMAT,
        **record,
        "state": PAUSED if record["state"] == FINISHED else DIVERGED,
        "updates": round(share * run["updates"]),
        "seconds": round(share * run["seconds"], 2),
        **{key: run[key] for key in ("device", "classes", "versions")},
    }


def ranked(
    runs: Mapping[K, Record | None], label: Callable[[K], str], state: str = FINISHED
) -> list[K]:
    """Return the runs in this state, best first. `label` breaks ties."""
    scores = {run: selection_score(r) for run, r in runs.items() if r and r["state"] == state}
    return sorted(sorted(scores, key=label), key=scores.__getitem__, reverse=True)
