"""The state of every cell, and the cause of every failure."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tabulate import tabulate

from shapebias.cluster import attempts, causes, queue
from shapebias.study import launch, records
from shapebias.study.graph import Graph
from shapebias.study.grid import Cell
from shapebias.study.tasks import Task, walk

STATES = ("done", "running", "queued", "diverged", "failed", "waiting")
MOST_SHOWN = 3  # failures with one cause


class Observer:
    """One look at the queue and at the notes, for all tasks."""

    def __init__(self) -> None:
        self.jobs = {job.logs: job for job in queue.jobs()}
        self.notes = attempts.read_all()

    def _evidence(self, task: Task) -> tuple[Any, Any, queue.Job | None]:
        job, driver = (self.notes.get((task.output, w)) for w in (attempts.JOB, attempts.DRIVER))
        return job, driver, self.jobs.get(queue.log_folder(task))

    def state(self, task: Task) -> str:
        """Of a task that is not done."""
        job, driver, seen = self._evidence(task)
        if seen and seen.is_live:
            return "queued" if seen.state == "PENDING" else "running"
        if job and attempts.is_running_here(job):
            return "running"
        return "failed" if job or driver or (seen and seen.state != "COMPLETED") else "waiting"

    def failure(self, task: Task) -> causes.Failure:
        return causes.explain(task, *self._evidence(task))


def study_status(graph: Graph, caller: Path) -> dict[str, Any]:
    observer = Observer()
    runs, others = {}, {}
    for run in graph.all_runs:
        if record := run.record():
            runs[run] = "diverged" if record["state"] == records.DIVERGED else "done"
        else:
            runs[run] = observer.state(run)
    for task, done in walk([*(task for task in graph.goals if task not in runs), *graph.pilots]):
        if task not in runs:
            others[task] = "done" if done else observer.state(task)
    failed = [task for task, state in (runs | others).items() if state == "failed"]
    targets = list(dict.fromkeys(target for task in failed for target in _targets(graph, task)))
    return {
        "cells": [
            {
                **course.cell._asdict(),
                **dict.fromkeys(STATES, 0),
                **Counter(runs[run] for run in course.runs),
                "round": len(course.rounds) - 1,
                "test": _least(others[task] for task in (*course.selections, *course.probings)),
            }
            for course in graph.courses
        ],
        "totals": dict.fromkeys(STATES, 0) | Counter(runs.values()),
        "preparing": [
            {"job": task.title, "state": state}
            for task, state in others.items()
            if task.rule not in ("predict", "probe") and state in ("running", "queued")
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


def _least(states: Iterable[str]) -> str:
    return max(
        states, key=("done", "waiting", "queued", "running", "failed").index, default="waiting"
    )


def _targets(graph: Graph, task: Task) -> list[str]:
    """Those that finish the task's cell, and lead to nothing else."""
    if not isinstance(task.subject, Cell) or task.rule == "train_pilot":
        return [task.output]
    course = graph.course(task.subject)
    last = course.probings or course.selections
    return [goal.output for goal in last] or [graph.stand_in(course.cell, "all")]


def status_text(status: dict[str, Any]) -> str:
    keys = ("dataset", "model", "regime", *STATES, "round", "test")
    rows = [*status["cells"], {"dataset": "all runs", **status["totals"]}]
    table = [
        [str(row.get(key, "") or ("." if key in STATES else "")) for key in keys] for row in rows
    ]
    sides = ["right" if key in STATES else "left" for key in keys]
    lines = [tabulate(table, keys, disable_numparse=True, colalign=sides)]
    lines += [f"{job['state']}: {job['job']}" for job in status["preparing"]]
    by_cause: dict[str, list[dict[str, Any]]] = {}
    for failure in status["failures"]:
        by_cause.setdefault(failure["cause"], []).append(failure)
    for cause, failures in by_cause.items():
        lines += ["", f"{len(failures)} failed: {cause}"]
        lines += [f"  {f['job']}, log: {f['log'] or 'none'}" for f in failures[:MOST_SHOWN]]
        if len(failures) > MOST_SHOWN:
            lines.append(f"  and {len(failures) - MOST_SHOWN} more, which --json lists")
    if status["rerun"]:
        lines += ["", "To rerun only these:", f"  {status['rerun']}"]
    return "\n".join(lines)
