"""A study's jobs in the SLURM queue, which are found by the folder that their logs go to."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from shapebias.common.errors import UserError, first_few
from shapebias.common.files import write_text
from shapebias.spec.paths import STATE
from shapebias.spec.specs import Spec
from shapebias.study.tasks import Task

LOGS = Path(".snakemake", "slurm_logs")
USED_SLURM = STATE / "used_slurm"
POLL_SECONDS, TIMEOUT_SECONDS, REMINDER_SECONDS = 30, 120, 1800
COLUMNS = "JobID:|,State:|,Reason:|,STDOUT:"
ENDED = {"BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL"}
ENDED |= {"OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"}


class Job(NamedTuple):
    id: str
    state: str
    logs: str  # the job's log folder under LOGS, which identifies its task
    reason: str = "None"

    def __str__(self) -> str:
        reason = "" if self.reason == "None" else f", {self.reason}"
        return f"{self.id} ({self.state}{reason})"

    @property
    def is_live(self) -> bool:
        return self.state not in ENDED


def log_folder(task: Task[Spec]) -> str:
    """Return the name that Snakemake's SLURM plugin gives to a job's log folder."""
    return f"rule_{task.rule}/{'_'.join(map(str, task.wildcards.values()))}".rstrip("_")


def slurm(*command: str) -> str:
    try:
        result = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=TIMEOUT_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise UserError(f"{command[0]} did not respond within {TIMEOUT_SECONDS} s.") from None
    if result.returncode:
        raise UserError(f"{command[0]} failed: {' '.join(result.stderr.split())}")
    return result.stdout


def note_driver() -> None:
    """Record who submits this study's jobs to which cluster. Queries ask only about those."""
    lines = {*_drivers(), (str(os.getuid()), os.environ.get("SLURM_CLUSTERS", ""))}
    write_text(USED_SLURM, "".join(f"{user} {cluster}\n" for user, cluster in sorted(lines)))


def _drivers() -> set[tuple[str, str]]:
    """Return each pair of user ID and cluster from which this study has submitted jobs."""
    if not USED_SLURM.exists():
        return set()
    lines = (line.partition(" ") for line in USED_SLURM.read_text(errors="replace").splitlines())
    return {(user, cluster) for user, _, cluster in lines if user.isdecimal()}


def jobs(ids: Collection[str] = ()) -> list[Job]:
    """Return the study's active and recently ended jobs, and any with these IDs, oldest first."""
    ours, found = f"{LOGS.resolve()}/", []
    for user, cluster in sorted(_drivers()) if shutil.which("squeue") else ():
        whose = [f"--user={user}", f"--clusters={cluster}"] if cluster else [f"--user={user}"]
        listing = slurm("squeue", "-h", "--all", *whose, "-t", "all", "-Si", "-O", COLUMNS)
        rows = (line.split("|", 3) for line in listing.splitlines() if line.count("|") > 2)
        found += [
            Job(number, state, log.removeprefix(ours).rpartition("/")[0].rstrip("_"), reason)
            for number, state, reason, log in rows
            if log.startswith(ours) or number in ids
        ]
    return found


def wait_for_earlier_jobs() -> None:
    """Jobs outlive a driver that is killed, and a new one would submit them a second time."""
    reported, said_at, pause = 0, 0.0, 1
    while live := [job for job in jobs() if job.is_live]:
        if len(live) != reported or time.monotonic() - said_at > REMINDER_SECONDS:
            said_at = time.monotonic()
            print(
                f"Waiting for the jobs of an earlier driver to end: {first_few(map(str, live))}. "
                "To continue sooner, cancel them with scancel. Training resumes from checkpoints.",
                file=sys.stderr,
            )
        time.sleep(pause)
        reported, pause = len(live), min(POLL_SECONDS, pause + 1)
