"""Notes on the last attempt at each unfinished job, by the job and by the driver, for `status`."""

import contextlib
import json
import logging
import os
import re
import socket
from pathlib import Path
from typing import Any

import psutil

from shapebias.common import forkserver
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


def _write(output: str, writer: str, **note: object) -> None:
    if writer == JOB:
        note |= {"slurm_id": os.getenv("SLURM_JOB_ID"), "host": socket.gethostname()}
        note["pid"] = os.getpid()
    with contextlib.suppress(OSError):  # If the disk is full, the job's own error is to be shown.
        write_json(_path(output, writer), {"output": output, "writer": writer, **note})


def started(output: str, within: str | None = None) -> None:
    """Note the start of work on `output`. `within` is the output of the job that it shares."""
    _path(output, DRIVER).unlink(missing_ok=True)
    _write(output, JOB, cause=None, within=within)


def failed(output: str, cause: str) -> None:
    _write(output, JOB, cause=cause)


def succeeded(output: str) -> None:
    _path(output, JOB).unlink(missing_ok=True)


def script_failed(rule: str, cause: str) -> None:
    with contextlib.suppress(OSError):
        write_text(FOLDER / f"{rule}.txt", cause)


def failed_scripts() -> dict[str, str]:
    """Return the cause of each script's failure since the study was last started, by its rule."""
    return {path.stem: path.read_text(encoding="utf-8") for path in sorted(FOLDER.glob("*.txt"))}


def forget_scripts() -> None:
    for path in FOLDER.glob("*.txt"):
        path.unlink()


def is_running_here(note: Note) -> bool:
    if note["cause"] or note["host"] != socket.gethostname():
        return False
    try:
        command = psutil.Process(note["pid"]).cmdline()
    except psutil.Error:
        return False
    return (note.get("within") or note["output"]) in command or forkserver.SERVE in command


def read_all() -> dict[tuple[str, str], Note]:
    """Return the notes by their job's output and their writer."""
    notes = {}
    for path in FOLDER.glob("*.json"):
        # Skip a note that is damaged, or that was deleted because its job has just succeeded.
        with contextlib.suppress(FileNotFoundError, ValueError):
            note = json.loads(path.read_bytes())
            notes[note["output"], note["writer"]] = note
    return notes


class SchedulerErrors(logging.Handler):
    """Keeps what Snakemake reports of a failed job, which SLURM without accounting soon forgets."""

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
            _write(str(output), DRIVER, **note)
