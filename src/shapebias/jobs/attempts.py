"""This module keeps notes on the last attempt at each unfinished job, for `shapebias status`.

A job has up to two notes. It writes one itself, and the other is written by the driver (the
Snakemake process that submits the jobs).
"""

import contextlib
import json
import logging
import os
import re
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

from shapebias.common.errors import UserError, describe_failure, exit_on_user_error
from shapebias.common.files import write_json, write_text
from shapebias.common.hashing import digest
from shapebias.spec.paths import STATE

FOLDER = STATE / "attempts"
JOB, DRIVER = "job", "driver"
SLURM_FAILURE = re.compile(r"SLURM-job '(?P<slurm_id>\w+)'.*SLURM status is: '(?P<state>\w+)")
REFUSAL = re.compile(r"sbatch failed\. The error message was '(.*?)'\.\n", re.DOTALL)

Note = dict[str, Any]


def _path(output: str, writer: str) -> Path:
    return FOLDER / f"{digest(output)[:20]}.{writer}.json"


def _write(output: str, writer: str, note: Note) -> None:
    # If the disk is full, the job's own error is the one to report.
    with contextlib.suppress(OSError):
        write_json(_path(output, writer), {"output": output, "writer": writer, **note})


def _job_note(cause: str | None) -> Note:
    return {
        "slurm_id": os.environ.get("SLURM_JOB_ID"),
        "host": socket.gethostname(),
        "pid": os.getpid(),
        "cause": cause,
    }


def started(output: str, within: str | None = None) -> None:
    """Record that this process has started the work that produces the file `output`.

    If that work is one of several training runs in a single cluster job, `within` is the output of
    that cluster job.
    """
    _path(output, DRIVER).unlink(missing_ok=True)
    _write(output, JOB, _job_note(None) | {"within": within})


def failed(output: str, cause: str) -> None:
    _write(output, JOB, _job_note(cause))


def succeeded(output: str) -> None:
    _path(output, JOB).unlink(missing_ok=True)


@contextlib.contextmanager
def as_script(rule: str) -> Iterator[None]:
    """Run a script that writes tables or pages, and keep the cause if a user's error stops it."""
    with exit_on_user_error():
        try:
            yield
        except (UserError, OSError) as error:
            with contextlib.suppress(OSError):
                write_text(FOLDER / f"{rule}.txt", describe_failure(error))
            raise


def failed_scripts() -> dict[str, str]:
    """Return the cause of each script's failure since the study was last started, by its rule."""
    return {path.stem: path.read_text(encoding="utf-8") for path in sorted(FOLDER.glob("*.txt"))}


def forget_scripts() -> None:
    for path in FOLDER.glob("*.txt"):
        path.unlink()


def is_running_here(note: Note) -> bool:
    """Return whether a job is still running on this host, given the status note that it wrote."""
    if note["cause"] or note["host"] != socket.gethostname():
        return False
    try:
        return (note.get("within") or note["output"]) in psutil.Process(note["pid"]).cmdline()
    except psutil.Error:
        return False


def read_all() -> dict[tuple[str, str], Note]:
    """Return the status notes of all unfinished jobs, skipping any note that cannot be read.

    Each key is the job's output path and the note's writer: the job itself or the main process.
    """
    notes = {}
    for path in FOLDER.glob("*.json"):
        # Skip a note that is damaged, or that was deleted because its job has just succeeded.
        with contextlib.suppress(FileNotFoundError, ValueError):
            note = json.loads(path.read_bytes())
            notes[note["output"], note["writer"]] = note
    return notes


class SchedulerErrors(logging.Handler):
    """This log handler saves what Snakemake reports about each failed job.

    On a cluster without accounting, SLURM itself soon forgets why a job failed.
    """

    def emit(self, record: logging.LogRecord) -> None:
        if getattr(record, "event", None) != "job_error":
            return
        message = getattr(record, "rule_msg", None) or ""
        note: Note = {"slurm_id": None, "state": None, "refusal": None}
        if failure := SLURM_FAILURE.search(message):
            note |= failure.groupdict()
        elif refusal := REFUSAL.search(message):
            note["refusal"] = " ".join(refusal[1].split())
        for output in getattr(record, "output", [])[:1]:
            _write(str(output), DRIVER, note)
