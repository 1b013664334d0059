"""A watch that ends or explains every wait for a SLURM job.

Snakemake's SLURM plugin waits forever for a job that `squeue` does not list, and for a job that was
preempted or lost its node and is not requeued. When its own `squeue` call fails, the plugin also
forgets all of its jobs, which leaves Snakemake waiting for them.
"""

import contextlib
import sys
import time
from collections.abc import AsyncIterator, Callable, Iterable
from typing import Any

from shapebias.common.errors import UserError, first_few
from shapebias.driver.slurm import queue

LOST_SECONDS = 600  # much longer than the plugin's longest interval between polls
ORDINARY_REASONS = ("None", "Priority", "Resources", "BeginTime")


class Watch:
    def __init__(self) -> None:
        self._looked_at = self._reminded_at = time.monotonic()
        self._unseen_since: dict[str, float] = {}
        self._told: set[str] = set()

    def ended(self, ids: Iterable[str]) -> dict[str, str]:
        """Return the final state of each job in `ids` that is lost or will not be requeued.

        Also tell the user when SLURM holds a job back, or when no job has run for a long time.
        """
        now, waited_for = time.monotonic(), set(ids)
        if not waited_for or now - self._looked_at < queue.POLL_SECONDS:
            return {}
        self._looked_at = now
        try:
            listed = {job.id: job for job in queue.jobs(waited_for) if job.id in waited_for}
        except UserError as error:  # SLURM's controller may be busy or restarting.
            self._remind(f"SLURM is not responding. The driver keeps waiting: {error}", now)
            return {}
        self._unseen_since = {k: self._unseen_since.get(k, now) for k in waited_for - listed.keys()}
        ended = {k: "LOST" for k, since in self._unseen_since.items() if now - since > LOST_SECONDS}
        for job in listed.values():
            if job.state == "NODE_FAIL" or (job.state == "PREEMPTED" and not _requeue(job)):
                ended[job.id] = job.state
            elif job.state == "PENDING" and job.reason not in (*ORDINARY_REASONS, *self._told):
                self._told.add(job.reason)
                _say(f"SLURM is holding job {job}. If it can never start, cancel it with scancel.")
        if any(job.state == "RUNNING" for job in listed.values()):
            self._reminded_at = now
        else:
            waiting = first_few(map(str, listed.values()))
            self._remind(f"No job is running. Waiting for {waiting}.", now)
        return ended

    def _remind(self, text: str, now: float) -> None:
        if now - self._reminded_at > queue.REMINDER_SECONDS:
            self._reminded_at = now
            _say(text)


def _say(text: str) -> None:
    print(f"note: {text}", file=sys.stderr)


def _requeue(job: queue.Job) -> bool:
    """Some partitions cancel the jobs that they preempt. Requeueing uses none of their retries."""
    try:
        queue.slurm("scontrol", "requeue", job.id)
    except UserError:
        return False
    return True


def watch(executor: Any) -> None:
    """Patch the executor to fail, and so retry, any job that it would wait for forever."""
    queue.note_driver()
    check, watcher = executor.check_active_jobs, Watch()
    reported: set[int] = set()

    def noting(report: Callable[..., None]) -> Callable[..., None]:
        def note(job: Any, *arguments: object, **options: object) -> None:
            reported.add(id(job))
            report(job, *arguments, **options)

        return note

    for name in ("report_job_success", "report_job_error"):
        setattr(executor, name, noting(getattr(executor, name)))

    async def check_and_end(active_jobs: list[Any]) -> AsyncIterator[Any]:
        reported.clear()
        async for _ in check(active_jobs):
            pass
        waiting = [job for job in active_jobs if id(job) not in reported]
        ended = watcher.ended(job.external_jobid for job in waiting)
        for job in waiting:
            if state := ended.get(job.external_jobid):
                # Cancel the job, so that it cannot run alongside its retry.
                with contextlib.suppress(UserError):
                    queue.slurm("scancel", job.external_jobid)
                text = f"SLURM-job '{job.external_jobid}' failed, SLURM status is: '{state}'."
                executor.report_job_error(job, msg=text)
            else:
                yield job

    executor.check_active_jobs = check_and_end
