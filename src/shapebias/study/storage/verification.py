"""Checks of all the files that a study has stored, with advice on repairs."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from shapebias.common.digests import MISSING, Problem
from shapebias.spec import paths, records
from shapebias.study.graph import Graph
from shapebias.study.storage import damage, entries, stamps
from shapebias.study.tasks import CachedTask

RUN_AGAIN = "Run the study again. It will remake this file without any training."
FROM_SPARE = f"Delete the file if it exists, and run the study to restore it from {records.SPARE}."
RETRAIN = "Restore it from a backup, or delete its folder and run the study to train it again."
NO_CURVE = "Restore it from a backup. Until then the report lacks this run's learning curve."
REFILL = "The study will rebuild this cache entry when it is needed, without any training."


class Finding(NamedTuple):
    problem: Problem
    remedy: str


def in_runs() -> Iterator[Finding]:
    """List the runs' folders, because a damaged record would prevent planning the study."""
    folders = (f for kind in ("runs", "given") for f in paths.RESULTS.glob(f"{kind}/*/*/*/*/seed*"))
    for folder in sorted(folders):
        own, spare = (folder / records.RUN, folder / records.SPARE)
        record, copy = map(damage.read_if_intact, (own, spare))
        if not record and (own.exists() or spare.exists()):
            problem = Problem(own, "is damaged" if own.exists() else MISSING)
            yield Finding(problem, FROM_SPARE if copy else RETRAIN)
        elif record and spare.exists() and not copy:
            yield Finding(Problem(spare, "is damaged"), f"Copy {records.RUN} over it.")
        for rung in folder.glob("run-epoch*.json"):
            if not damage.read_if_intact(rung):
                yield Finding(Problem(rung, "is damaged"), "Delete it, and run the study.")
        if record := record or copy:
            yield from (Finding(problem, NO_CURVE) for problem in damage.in_history(folder, record))
            lost = records.model_problem(folder, record)
            if lost and not (lost.what == MISSING and (folder / records.PRUNED).exists()):
                yield Finding(lost, RETRAIN)


def in_results(graph: Graph) -> Iterator[Finding]:
    """Check the results that can be remade without training."""
    problems = [problem for _, problem in stamps.problems()]
    for task in (task for task in graph.goals if not task.is_costly):
        if record := task.record():
            problems += task.problems(record)
        elif task.folder.exists():
            path = Path(task.output)
            problems.append(Problem(path, "is damaged" if path.exists() else MISSING))
    yield from (Finding(problem, RUN_AGAIN) for problem in problems)


def cache_entries(graph: Graph) -> list[Path]:
    """A missing entry is no error, because a cache may be deleted at any time."""
    cached = (task for task in graph.tasks.values() if isinstance(task, CachedTask))
    return sorted({entry for task in cached for entry in task.entries if entry.exists()})


def in_cache(folders: Iterable[Path]) -> Iterator[Finding]:
    for entry in folders:
        entries.distrust(entry)
        if problem := entries.problem_in(entry):
            yield Finding(problem, REFILL)
