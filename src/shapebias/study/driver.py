"""All that the Snakefile does in Python. It gets Snakemake's objects, and never imports them."""

import gc
import logging
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from itertools import product
from pathlib import Path
from typing import Any

from shapebias.cluster import attempts, queue
from shapebias.data.index import read_rejected
from shapebias.errors import UserError, exit_on_user_error
from shapebias.study import frozen, launch, paths
from shapebias.study.fields import merge
from shapebias.study.graph import Graph
from shapebias.study.grid import Cell
from shapebias.study.identify import identify, recognised
from shapebias.study.rejects import check_rejected
from shapebias.study.stamps import stamp
from shapebias.study.tasks import Task, walk
from shapebias.study.validation import read_study_file, unused_entries, validate

# An input that no rule can make. Snakemake then takes the job's existing output as a given file,
# and nothing upstream can cause it to be made again.
FINAL = "results/receipts/this-work-is-final"


def load_study(workflow: Any, config: Mapping[str, Any]) -> Graph:
    """The driver looks at config and data. The Snakemake inside each cluster job does not."""
    with exit_on_user_error():
        if not workflow.is_main_process:
            return Graph(frozen.thaw())
        for path in workflow.configfiles:
            read_study_file(Path(path))
        defaults = read_study_file(Path(workflow.basedir, "config", "config.yaml"))
        valid = validate(merge(defaults, config))
        for note in unused_entries(valid):
            print(f"note: {note}", file=sys.stderr)
        graph = Graph(identify(valid))
        for line in recognised(graph.study):
            print(line, file=sys.stderr)
        for name, pack in graph.packs.items():
            if pack.is_done():  # perhaps by a study that allows more rejects
                check_rejected(valid, name, *read_rejected(pack.folder))
        real = not workflow.output_settings.dryrun
        # While there are locks, Snakemake itself refuses to start.
        if real and not any(Path(".snakemake", "locks").glob("*")):
            queue.wait_for_earlier_jobs()
        if provisional := graph.partly_trained():
            graph = Graph(graph.study.model_copy(update={"provisional": provisional}))
        if real:
            frozen.freeze(graph.study)
        # Jobs would otherwise be told to open these files, which may be edited or gone by then.
        workflow.config_settings.configfiles = []
        return graph


def drop_default_rate_limit(scheduler: Any) -> None:
    """Under a limit, each job that ends leaves a thread that wakes the scheduler every second.

    A hundred of them take a quarter of a core. Snakemake has no flag for no limit, and its default
    is one that our jobs never reach.
    """
    limit = scheduler.job_rate_limiter
    if limit and (limit.max_jobs, limit.timespan) == (100, 1):
        scheduler.job_rate_limiter = None


class Driver:
    def __init__(self, workflow: Any, config: Mapping[str, Any]) -> None:
        gc.set_threshold(50_000)  # a large DAG is many small objects, and none is garbage
        self.workflow = workflow
        self.graph = graph = load_study(workflow, config)
        self.final: dict[str, bool] = {}  # whether each task was done when it was first seen
        # Fixed now: Snakemake follows the search through the stand-ins, not through these.
        self.courses = graph.courses if workflow.is_main_process else []
        if workflow.is_main_process:
            cached = [*graph.downloads, *graph.all_stylized, *graph.packs.values()]
            with exit_on_user_error():
                self._reconcile([*graph.goals, *graph.without_training(), *graph.pilots, *cached])
            for course, goal in product(self.courses, ("all", "runs")):
                done = course.is_settled and all(self.final[t.output] for t in course.goals(goal))
                if course.decisions and not done:
                    Path(graph.stand_in(course.cell, goal)).unlink(missing_ok=True)

    def _reconcile(self, goals: Iterable[Task]) -> None:
        """Make receipts mirror the cache, which others fill and purge, and drop stale records."""
        for task, done in walk(goal for goal in goals if goal.output not in self.final):
            if task.output in self.final:
                continue
            self.final[task.output] = done
            if not done and task.rule not in ("train", "train_pilot"):
                Path(task.output).unlink(missing_ok=True)
            elif done and task.entries and not Path(task.output).exists():
                task.write_receipt()

    def targets(self, goal: str) -> list[str]:
        """Every run is asked for directly, or a deleted one that did not win would stay lost."""
        known = [task for course in self.courses for task in course.goals(goal)]
        return outputs(known) + self._stand_ins(goal)

    def test_results(self) -> list[str]:
        plain = (course for course in self.courses if not course.decisions)
        return outputs(t for c in plain for t in (*c.selections, *c.probings)) + self._stand_ins(
            "all"
        )

    def _stand_ins(self, goal: str) -> list[str]:
        return [self.graph.stand_in(c.cell, goal) for c in self.courses if c.decisions]

    def rest_of_cell(self, wait_for: Callable[..., Any]) -> Callable[[Any], list[str]]:
        """The input function of a stand-in. `wait_for` raises until a checkpoint has run."""

        def of(wildcards: Any) -> list[str]:
            course = self.graph.advance(Cell(wildcards.dataset, wildcards.model, wildcards.regime))
            self._reconcile(course.goals())
            for decision in course.decisions:
                if not self.final[decision.output]:
                    wait_for(**decision.wildcards)
            return outputs(course.goals(wildcards.goal))

        return of

    def stamp(self, product: str, part: str = "all") -> str:
        """A cluster job makes none, and need not list all cells to name one."""
        if self.workflow.is_main_process:
            return stamp(self.graph, product, part)
        return f"results/receipts/{product}/{part}/unused.stamp"

    def shell_prefix(self) -> str:
        """With `--sdm conda`, jobs run this package's code on the environment's libraries.

        Snakemake drops PYTHONPATH for such jobs, so their shell has to set it. In a command or
        its params, a path would make a reinstall look like a change.
        """
        methods = {method.name for method in self.workflow.deployment_settings.deployment_method}
        if "CONDA" not in methods:
            os.environ["SHAPEBIAS_PYTHON"] = sys.executable
            return "set -euo pipefail; "
        os.environ.update(SHAPEBIAS_PYTHON="python", SHAPEBIAS_CODE=str(launch.package_alone()))
        return 'set -euo pipefail; export PYTHONPATH="$SHAPEBIAS_CODE"; '

    def inputs(self, rule: str) -> Callable[[Any], list[str]]:
        """The input function of a costly rule."""

        def of(wildcards: Any) -> list[str]:
            output = paths.OUTPUTS[rule].format(**wildcards)
            try:
                task = self.graph.task(output)
            except UserError:
                return [FINAL]
            return [FINAL] if self.final.get(output) else outputs(task.needs.values())

        return of

    def started(self, logger: logging.Logger) -> None:
        workflow = self.workflow
        launch.remember(Path(workflow.workdir_init), workflow.dag_settings.targets)
        drop_default_rate_limit(workflow.scheduler)
        logger.addHandler(attempts.SchedulerErrors())
        if workflow.executor_plugin.name == "slurm":
            queue.watch()

    def failed(self) -> None:
        from shapebias.report.publish import write_tables

        graph = Graph(self.graph.study)
        if any(Path(run.output).exists() for run in graph.all_runs):
            write_tables(graph)
            print(
                f"{paths.TABLES} holds what has finished, with the gaps marked. "
                "The `partial` target also tests the best runs of unfinished cells.",
                file=sys.stderr,
            )
        print("`shapebias status` gives the cause of each failure.", file=sys.stderr)


def outputs(tasks: Iterable[Task]) -> list[str]:
    return [task.output for task in tasks]
