"""This module checks a job's output files against the checksums in the job's JSON summary."""

from collections.abc import Iterator
from pathlib import Path

from shapebias.common.digests import Digests, Problem, problems_in
from shapebias.common.errors import UserError
from shapebias.spec import records
from shapebias.spec.migrations import migrate_record


def read_if_intact(path: Path) -> records.Record | None:
    """Return a job's JSON summary, or None if the file is missing or damaged.

    This suits cheap jobs, which simply run again when their summary is damaged.
    """
    try:
        return records.read_record(path)
    except UserError as error:
        if isinstance(error.__cause__, ValueError):
            return None
        raise


def digests_in(path: Path, record: records.Record) -> Digests:
    """Return the checksums of a job's output files, from its JSON summary, which is at `path`."""
    return dict(migrate_record(record, path.parent)["digests"])


def in_outputs(path: Path, record: records.Record) -> Iterator[Problem]:
    """Yield a problem for each output file of a job that is missing or has changed.

    `record` is the job's JSON summary, which lists those files, and `path` is where it is stored.
    """
    return problems_in(path.parent, digests_in(path, record))


def in_history(folder: Path, record: records.Record) -> Iterator[Problem]:
    """Yield a problem if a run's `history.csv` is missing or has changed."""
    digests = digests_in(folder / records.RUN, record)
    return problems_in(folder, {k: v for k, v in digests.items() if k == records.HISTORY})
