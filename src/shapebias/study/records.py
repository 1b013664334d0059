"""The records of runs and of selections, and the rule that picks a cell's winner."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from shapebias.files import check_format, read_json, write_json

RECORD_FORMAT = 1
RUN, HISTORY, MODEL = "run.json", "history.csv", "model.safetensors"
SELECTION, PREDICTIONS = "selection.json", "predictions.csv"
PREDICTION_COLUMNS = ("path", "test_set", "label", "predicted", "confidence", "rank")
FINISHED, DIVERGED = "finished", "diverged"
# Snakemake deletes the output of a job that was killed after its work was done.
SPARE = ".run.json"

Record = dict[str, Any]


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


def restore_record(folder: Path) -> bool:
    """Put `run.json` back if the run had finished and its files are all there."""
    record = read_record(folder / SPARE)
    if record is None:
        return False
    needed = [HISTORY, MODEL] if record["state"] == FINISHED else [HISTORY]
    if whole := all((folder / name).exists() for name in needed):
        write_json(folder / RUN, record)
    return whole


def choose_winner(runs: Mapping[str, Record]) -> str | None:
    """The best validation top-1, then the lower validation loss, then the first name."""
    finished = [name for name, record in runs.items() if record["state"] == FINISHED]
    return min(finished, key=lambda n: (-runs[n]["val_top1"], runs[n]["val_loss"], n), default=None)
