"""The progress of each cell, and why jobs failed."""

import time
from collections import Counter
from collections.abc import Iterable
from datetime import timedelta
from pathlib import Path
from typing import Any

from tabulate import tabulate

from shapebias.common.errors import UserError
from shapebias.common.files import read_json
from shapebias.common.grouping import group_by
from shapebias.driver import launch
from shapebias.driver.slurm import causes, queue
from shapebias.jobs import attempts
from shapebias.spec import records
from shapebias.spec.specs import Spec
from shapebias.study.graph import Graph
from shapebias.study.stages.evaluate import FollowUp, Predict
from shapebias.study.stages.train import TrainPilot, TrainTogether
from shapebias.study.tasks import CellTask, Task, walk

STATES = ("done", "running", "queued", "diverged", "failed", "waiting")
MAX_SHOWN = 3  # how many failures to list for each cause


class Observer:
    """Looks up the state of jobs, in one reading of the SLURM queue and the jobs' notes."""

    def __init__(self) -> None:
        self.jobs = {job.logs: job for job in queue.jobs()}
        self.notes = attempts.read_all()
        self.shared: dict[str, queue.Job] = {}  # by a run's output, its newest shared job
        for job in sorted(self.jobs.values(), key=lambda job: int(job.id.partition("_")[0])):
            listed = TrainTogether.list_for(f"{job.logs}.json")
            if job.logs.startswith(f"rule_{TrainTogether.rule}/") and listed.exists():
                self.shared |= dict.fromkeys(read_json(listed)["runs"], job)

    def _evidence(self, task: Task[Spec]) -> tuple[Any, Any, queue.Job | None]:
        """Return the job's own note, the driver's, and its entry in the queue. Any may be None."""
        job, driver = (self.notes.get((task.output, w)) for w in (attempts.JOB, attempts.DRIVER))
        own, shared = self.jobs.get(queue.log_folder(task)), self.shared.get(task.output)
        return job, driver, own if own and (own.is_live or not shared) else shared

    def state(self, task: Task[Spec]) -> str:
        """Return the state of an unfinished job: "waiting", "queued", "running" or "failed"."""
        job, driver, seen = self._evidence(task)
        if seen and seen.state == "RUNNING" and seen == self.shared.get(task.output):
            has_started = job and job["slurm_id"] == seen.id
            return ("failed" if job["cause"] else "running") if has_started else "queued"
        if seen and seen.is_live:
            return "queued" if seen.state == "PENDING" else "running"
        if job and attempts.is_running_here(job):
            return "running"
        return "failed" if job or driver or (seen and seen.state != "COMPLETED") else "waiting"

    def failure(self, task: Task[Spec]) -> causes.Failure:
        return causes.explain(task, *self._evidence(task))


def study_status(graph: Graph, caller: Path) -> dict[str, Any]:
    observer = Observer()
    runs: dict[Task[Spec], str] = {}
    others = {}
    for run in graph.all_runs:
        if record := run.record():
            runs[run] = "diverged" if record["state"] == records.DIVERGED else "done"
        else:
            runs[run] = observer.state(run)
    for task, done in walk([*(task for task in graph.goals if task not in runs), *graph.checks]):
        if task not in runs:
            others[task] = "done" if done else observer.state(task)
    failed = [task for task, state in (runs | others).items() if state == "failed"]
    targets = list(dict.fromkeys(target for task in failed for target in _targets(graph, task)))
    return {
        "cells": [
            {
                **jobs.cell._asdict(),
                **({"fold": jobs.fold} if jobs.fold else {}),
                **dict.fromkeys(STATES, 0),
                **Counter(runs[run] for run in jobs.runs),
                "round": jobs.widenings,
                "test": _worst(others[task] for task in jobs.tests),
            }
            for jobs in graph.cell_jobs
        ],
        "totals": dict.fromkeys(STATES, 0) | Counter(runs.values()),
        "running": [
            {"job": run.title, "folder": run.folder.as_posix(), **live}
            for run, state in runs.items()
            if state == "running" and (live := records.read_record(run.folder / records.LIVE))
        ],
        "preparing": [
            {"job": task.title, "state": state}
            for task, state in others.items()
            if not isinstance(task, Predict | FollowUp) and state in ("running", "queued")
        ],
        "failures": [
            {
                "job": task.title,
                "output": task.output,
                **observer.failure(task)._asdict(),
                "rerun": launch.command_for(_targets(graph, task), caller),
            }
            for task in failed
        ],
        "rerun": launch.command_for(targets, caller) if targets else None,
    }


def _worst(states: Iterable[str]) -> str:
    return max(
        states, key=("done", "waiting", "queued", "running", "failed").index, default="waiting"
    )


def _targets(graph: Graph, task: Task[Spec]) -> list[str]:
    """Return the targets that redo a failed job, and finish its cell if it has one."""
    if not isinstance(task, CellTask) or isinstance(task, TrainPilot):
        return [task.output]
    jobs = graph.in_fold(task.study.fold).jobs_of(task.cell)
    last = jobs.follow_ups or jobs.selections
    return [goal.output for goal in last] or [graph.cell_target(jobs, "all")]


def _live_row(run: dict[str, Any]) -> list[str]:
    best, left = run["best_val_top1"], run["written"] + run["seconds_left"] - time.time()
    return [
        "/".join(Path(run["folder"]).parts[2:]),
        f"{run['epoch']} of {run['max_epochs']}",
        "" if best is None else f"{best:.1f}",
        f"{run['images_per_second']:,.0f}",
        str(timedelta(seconds=max(0, round(left)))),
    ]


def status_text(status: dict[str, Any]) -> str:
    names = [key for key in ("dataset", "model", "regime", "fold") if key in status["cells"][0]]
    keys = (*names, *STATES, "round", "test")
    rows = [*status["cells"], {"dataset": "all runs", **status["totals"]}]
    table = [
        [str(row.get(key, "") or ("." if key in STATES else "")) for key in keys] for row in rows
    ]
    sides = ["right" if key in STATES else "left" for key in keys]
    lines = [tabulate(table, keys, disable_numparse=True, colalign=sides)]
    lines += [f"{job['state']}: {job['job']}" for job in status["preparing"]]
    if status["running"]:
        header = ("running", "epoch", "best top-1", "images/s", "time left")
        lines += ["", tabulate(map(_live_row, status["running"]), header, disable_numparse=True)]
    for cause, failures in group_by(status["failures"], lambda failure: failure["cause"]).items():
        lines += ["", f"{len(failures)} failed: {cause}"]
        lines += [f"  {f['job']}, log: {f['log'] or 'none'}" for f in failures[:MAX_SHOWN]]
        if len(failures) > MAX_SHOWN:
            lines.append(f"  and {len(failures) - MAX_SHOWN} more, which --json lists")
    if status["rerun"]:
        lines += ["", "To rerun only the failed jobs:", f"  {status['rerun']}"]
    return "\n".join(lines)


def last_words(graph: Graph) -> str:
    """Return the lines with which a failed `shapebias run` ends: each cause, and what to do."""
    try:
        failures = study_status(graph, Path.cwd())["failures"]
    except UserError:  # SLURM may not answer, or a record may be damaged.
        failures = []
    failures += [{"job": rule, "cause": cause} for rule, cause in attempts.failed_scripts().items()]
    lines = ["`shapebias status` lists the failed jobs with their logs, and how to rerun them."]
    for cause, own in group_by(failures, lambda failure: failure["cause"]).items():
        others = f" and {len(own) - 1:,} more" if len(own) > 1 else ""
        lines.append(f"error in {own[0]['job']}{others}: {cause}")
    return "\n".join(lines)
