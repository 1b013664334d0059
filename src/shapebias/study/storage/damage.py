"""Whether the files beside a record are those that its job left.

A record of version 0.1 has a digest only for a model, so its tables are judged by their form.
"""

import csv
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from shapebias.common.digests import MISSING, Problem, problems_in
from shapebias.common.errors import UserError
from shapebias.spec import records


def read_if_intact(path: Path) -> records.Record | None:
    """For the record of a cheap job, which is made again if it is damaged."""
    try:
        return records.read_record(path)
    except UserError as error:
        if isinstance(error.__cause__, ValueError):
            return None
        raise


def in_history(folder: Path, record: records.Record) -> Iterator[Problem]:
    if stored := record.get("digests"):
        yield from problems_in(folder, {records.HISTORY: stored[records.HISTORY]})
    elif "given" not in record:
        yield from in_old_table(folder / records.HISTORY, record["epochs"])


def in_selection(folder: Path, record: records.Record) -> Iterator[Problem]:
    path = folder / records.PREDICTIONS
    if "digests" in record:
        yield from problems_in(folder, record["digests"])
    elif record["winner"] and (problem := next(in_old_table(path), None)):
        yield problem
    elif record["winner"]:
        with path.open(newline="", encoding="utf-8") as file:
            counts = [*Counter(row["test_set"] for row in csv.DictReader(file)).values()]
        if len(counts) != 1 + bool(record["spec"]["stylized"]) or len(set(counts)) > 1:
            yield Problem(path, "is damaged: its last rows are missing")


def in_old_table(path: Path, rows: int | None = None) -> Iterator[Problem]:
    if not path.exists():
        yield Problem(path, MISSING)
    elif b"\0" in (data := path.read_bytes()) or not data.endswith(b"\n"):
        yield Problem(path, "is damaged: it is cut off or holds zeros")
    elif rows is not None:
        with path.open(newline="", encoding="utf-8", errors="replace") as file:
            if (found := sum(1 for _ in csv.reader(file)) - 1) != rows:
                yield Problem(path, f"is damaged: it has {found:,} rows instead of {rows:,}")
