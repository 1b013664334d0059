"""Checks of a job's files against the checksums in its record."""

from collections.abc import Iterator
from pathlib import Path

from shapebias.common.digests import Digests, Problem, problems_in
from shapebias.common.errors import UserError
from shapebias.spec import records
from shapebias.spec.migrations import migrate_record


def read_if_intact(path: Path) -> records.Record | None:
    """Return None for a missing or damaged record. That suits a cheap job, which runs again."""
    try:
        return records.read_record(path)
    except UserError as error:
        if isinstance(error.__cause__, ValueError):
            return None
        raise


def digests_in(path: Path, record: records.Record) -> Digests:
    return dict(migrate_record(record, path.parent)["digests"])


def in_outputs(path: Path, record: records.Record) -> Iterator[Problem]:
    return problems_in(path.parent, digests_in(path, record))


def in_history(folder: Path, record: records.Record) -> Iterator[Problem]:
    digests = digests_in(folder / records.RUN, record)
    return problems_in(folder, {k: v for k, v in digests.items() if k == records.HISTORY})
