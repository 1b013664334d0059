"""One line on why a job failed."""

from pathlib import Path
from typing import NamedTuple

from shapebias.driver.slurm import queue
from shapebias.jobs.attempts import Note
from shapebias.spec.specs import Spec
from shapebias.study.tasks import Task

# Each row holds a final job state, the phrases that SLURM logs for it, and the cause we report.
SLURM_CAUSES = (
    ("OUT_OF_MEMORY", ("oom-kill", "oom_kill", "Out Of Memory"), "out of memory"),
    ("TIMEOUT", ("DUE TO TIME LIMIT",), "time limit"),
    ("PREEMPTED", ("DUE TO PREEMPTION",), "preempted"),
    ("NODE_FAIL", ("DUE TO NODE FAILURE",), "node failure"),
    ("LOST", (), "SLURM no longer lists the job"),
    ("CANCELLED", ("CANCELLED AT",), "cancelled"),
)


class Failure(NamedTuple):
    cause: str
    log: str | None


def explain(
    task: Task[Spec], job: Note | None, driver: Note | None, seen: queue.Job | None
) -> Failure:
    """Return the cause from the notes of the job and the driver, and from SLURM's queue and log."""
    if driver and driver["refusal"]:
        return Failure(f"not submitted: {driver['refusal']}", None)
    slurm_id = (driver or {}).get("slurm_id") or (job or {}).get("slurm_id") or (seen and seen.id)
    if job and job["slurm_id"] != slurm_id:
        job = None  # The note is from an earlier attempt, because the last attempt never started.
    state = (driver or {}).get("state") or (seen.state if seen and seen.id == slurm_id else None)
    slurm_log = queue.LOGS / (seen.logs if seen else queue.log_folder(task)) / f"{slurm_id}.log"
    text = slurm_log.read_text(errors="replace") if slurm_log.exists() else ""
    logs = [str(path) for path in (slurm_log, Path(task.log)) if path.exists()]
    log = logs[0] if logs else None
    for name, marks, cause in SLURM_CAUSES:
        if state == name or any(mark in text for mark in marks):
            return Failure(cause, log)
    if job:
        killed = "killed with no warning, which usually means that the job ran out of memory"
        return Failure(job["cause"] or killed, logs[-1] if logs and job["cause"] else log)
    return Failure("failed before shapebias started", log)
