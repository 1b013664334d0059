"""An end or a message for every wait on a job.

Snakemake's plugin waits for ever for a job that `squeue` does not list, and for one that was
preempted or lost its node and that SLURM does not requeue. When its own `squeue` fails, it
forgets all of its jobs, and Snakemake waits for those.
"""

import contextlib
import sys
import time
from collections.abc import AsyncIterator, Callable, Iterable
from typing import Any

from shapebias.common.errors import UserError, first_few
from shapebias.driver.slurm import queue

LOST_SECONDS = 600  # well past the plugin's longest pause
ORDINARY_REASONS = ("None", "Priority", "Resources", "BeginTime")


class Watch:
    def __init__(self) -> None:
        self._looked_at = self._reminded_at = time.monotonic()
        self._unseen_since: dict[str, float] = {}
        self._told: set[str] = set()

    def ended(self, ids: Iterable[str]) -> dict[str, str]:
        """Of the jobs that the plugin still waits for, those that will not come back, and why."""
        now, waited_for = time.monotonic(), set(ids)
        if not waited_for or now - self._looked_at < queue.POLL_SECONDS:
            return {}
        self._looked_at = now
        try:
            listed = {job.id: job for job in queue.jobs(waited_for) if job.id in waited_for}
        except UserError as error:  # the controller may be busy or restarting
            self._remind(f"SLURM does not answer, and the driver keeps waiting: {error}", now)
            return {}
        self._unseen_since = {
            key: self._unseen_since.get(key, now) for key in waited_for - listed.keys()
        }
        ended = {k: "LOST" for k, since in self._unseen_since.items() if now - since > LOST_SECONDS}
        for job in listed.values():
            if job.state == "NODE_FAIL" or (job.state == "PREEMPTED" and not _requeue(job)):
                ended[job.id] = job.state
            elif job.state == "PENDING" and job.reason not in (*ORDINARY_REASONS, *self._told):
                self._told.add(job.reason)
                _say(f"SLURM holds back the job {job}. If that will not change, scancel it.")
        if not any(job.state == "RUNNING" for job in listed.values()):
            self._remind(
                f"No job is running. Waiting for {first_few(map(str, listed.values()))}.", now
            )
        else:
            self._reminded_at = now
        return ended

    def _remind(self, text: str, now: float) -> None:
        if now - self._reminded_at > queue.REMINDER_SECONDS:
            self._reminded_at = now
            _say(text)


def _say(text: str) -> None:
    print(f"note: {text}", file=sys.stderr)


def _requeue(job: queue.Job) -> bool:
    """On a partition that cancels what it preempts. That costs none of the job's retries."""
    try:
        queue.slurm("scontrol", "requeue", job.id)
    except UserError:
        return False
    return True


def watch(executor: Any) -> None:
    """Look again at each job that the plugin takes to be active. Snakemake retries a failed one."""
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
                with contextlib.suppress(UserError):  # so that no two jobs do the same work
                    queue.slurm("scancel", job.external_jobid)
                text = f"SLURM-job '{job.external_jobid}' failed, SLURM status is: '{state}'."
                executor.report_job_error(job, msg=text)
            else:
                yield job

    executor.check_active_jobs = check_and_end
