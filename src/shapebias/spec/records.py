"""The records of runs and of selections, and the rule that picks a cell's winner."""

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from shapebias.common.digests import Problem, problems_in
from shapebias.common.files import check_format, read_json, write_json
from shapebias.spec.migrations import migrate_run_spec
from shapebias.spec.specs import RunSpec

RECORD_FORMAT = 1
RUN, HISTORY, MODEL = "run.json", "history.csv", "model.safetensors"
SELECTION, PREDICTIONS = "selection.json", "predictions.csv"
CONTROL = "control.csv"  # like the predictions, for the unstylized crops
PREDICTION_COLUMNS = ("path", "test_set", "label", "predicted", "confidence", "rank", "unit")
PAINTINGS = "paintings.json"  # in a shard of a style bank
ITEMS = "items.json"  # beside a probe's images
FINISHED, DIVERGED = "finished", "diverged"
PAUSED = "paused"  # only in the record of a rung, which lies beside the run's own
LIVE = "progress.json"  # of an unfinished run, for `status`
# Snakemake deletes the output of a job that was killed after its work was done.
SPARE = ".run.json"
PRUNED = "pruned.json"  # says that the model was deleted on purpose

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


def spec_of(record: Record) -> RunSpec:
    """Return the spec that a run's record holds."""
    return RunSpec(**migrate_run_spec(record["spec"]))


def restore_record(folder: Path) -> bool:
    """Put `run.json` back if the run had finished and its files are all there."""
    record = read_record(folder / SPARE)
    if record is None:
        return False
    needed = [HISTORY, MODEL] if record["state"] == FINISHED else [HISTORY]
    if whole := all((folder / name).exists() for name in needed):
        write_json(folder / RUN, record)
    return whole


def model_problem(folder: Path, record: Record) -> Problem | None:
    """Unless it never had a model."""
    stored = {MODEL: [0, record["model_sha256"]]} if record.get("model_sha256") else {}
    return next(problems_in(folder, stored), None)


def selection_score(scores: Mapping[str, Any]) -> tuple[float, float]:
    """Of an epoch or a run. Higher is better: validation accuracy, then the lower loss.

    Only a run that is selected by balanced accuracy records that.
    """
    return scores.get("val_balanced", scores["val_top1"]), -scores["val_loss"]


def best_of(history: Sequence[Mapping[str, float]]) -> Record:
    """What a record says of these epochs. A run that diverged has no best one."""
    sound = all(math.isfinite(value) for row in history for value in row.values())
    best = max(history, key=selection_score) if sound else {}
    return {
        "state": FINISHED if sound else DIVERGED,
        "best_epoch": int(best["epoch"]) if sound else None,
        **{key: best.get(key) for key in ("val_top1", "val_top5", "val_loss")},
        **{key: best[key] for key in best.keys() & {"val_balanced"}},
        "epochs": len(history),
    }


def at_rung(epochs: int, history: Sequence[Mapping[str, float]], run: Record) -> Record:
    """A run's record as it stood after so many epochs, however far it has come since."""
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
    """The runs in that state, the best first."""
    scores = {run: selection_score(r) for run, r in runs.items() if r and r["state"] == state}
    return sorted(sorted(scores, key=label), key=scores.__getitem__, reverse=True)
