"""All that the Snakefile does in Python. It gets Snakemake's objects, and never imports them."""

import gc
import inspect
import logging
import sys
from collections.abc import Callable, Mapping
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

from shapebias.common.digests import MISSING, warn_once
from shapebias.common.errors import UserError, exit_on_user_error
from shapebias.driver import launch, overrules
from shapebias.driver.loading import load_study
from shapebias.driver.slurm.watch import watch
from shapebias.driver.together import SharedJobs
from shapebias.jobs import attempts
from shapebias.report.outdated import mark_as_outdated
from shapebias.spec import paths
from shapebias.spec.specs import Spec
from shapebias.study.graph import Graph
from shapebias.study.grid import Cell
from shapebias.study.stages import STAGES
from shapebias.study.stages.data import Download
from shapebias.study.stages.train import Train
from shapebias.study.storage import pruning, stamps
from shapebias.study.tasks import Machine, Task, outputs

InputFunction = Callable[[Any], list[str]]


class StageRule:
    """What a stage's rule takes from its declaration."""

    def __init__(self, stage: type[Task[Spec]], driver: "Driver") -> None:
        self.output, self.log, self.threads = stage.output_path(), stage.log_path(), stage.threads
        self._graph, self._done, self._driver = driver.graph, driver.outputs.done, driver
        self._has_inputs = bool(stage.inputs)

    @property
    def gpu_check(self) -> InputFunction | list[str]:
        """An input that holds a job back until the GPU has been tried."""
        check = self._graph.gpu_check
        waiting = [check.output] if check and not self._done.get(check.output, True) else []
        if not waiting and self._has_inputs:  # which already keep a finished job as it is
            return []

        def of(wildcards: Any) -> list[str]:
            if self._done.get(self.output.format_map(wildcards)):
                return [overrules.FINAL]
            return waiting if waiting and self._driver.needs_gpu else []

        return _with_signature(of)

    def needs(self, name: str) -> InputFunction:
        """The input function for one of the stage's `inputs`."""

        def of(wildcards: Any) -> list[str]:
            output = self.output.format_map(wildcards)
            try:
                task = self._graph.task(output)
            except UserError:  # of an earlier study, which Snakemake may only take as it is
                return [overrules.FINAL]
            return [overrules.FINAL] if self._done.get(output) else outputs(task.input(name))

        return _with_signature(of)


def _with_signature(function: InputFunction) -> InputFunction:
    """Snakemake asks for it twice in each call, which a large dry run would feel."""
    function.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
    return function


class Driver:
    def __init__(self, workflow: Any, config: Mapping[str, Any]) -> None:
        gc.set_threshold(50_000)  # a large DAG is many small objects, and none is garbage
        self.workflow = workflow
        overrules.give_new_stages_their_gpu(workflow)
        self.graph = graph = load_study(workflow, config)
        is_dry_run = workflow.output_settings.dryrun
        self.outputs = overrules.PretendedOutputs() if is_dry_run else overrules.Outputs()
        # Fixed now: Snakemake follows the search through the cells' targets, not through these.
        self.cell_jobs = graph.cell_jobs if workflow.is_main_process else []
        if workflow.is_main_process:
            with exit_on_user_error():
                self._align_outputs()

    def _align_outputs(self) -> None:
        graph, done = self.graph, self.outputs.done
        for run in pruning.pruned_winners(graph):  # a real run has forgotten these already
            done[run.output] = False
            self.outputs.remove(run.output)
        cached = [*graph.downloads, *graph.all_stylized, *graph.packs.values()]
        checks = [*graph.pilots, *filter(None, [graph.gpu_check])]
        self.outputs.align([*graph.goals, *graph.without_training(), *checks, *cached])
        for jobs, goal in product(self.cell_jobs, ("all", "runs")):
            is_done = jobs.is_settled and all(done[task.output] for task in jobs.goals(goal))
            if jobs.decisions and not is_done:
                self.outputs.remove(graph.cell_target(jobs.cell, goal))
        for stamp in stamps.all_stamps():
            if problem := next(stamps.problems_under(stamp), None):
                if problem.what != MISSING:
                    warn_once(problem, "It is made again.")
                self.outputs.remove(str(stamp))

    @cached_property
    def needs_gpu(self) -> bool:
        """Whoever asks only for data does not wait for one."""
        targets = set(self.workflow.dag_settings.targets)
        return not targets or not targets <= {"downloads", "splits"}

    @cached_property
    def shared_jobs(self) -> SharedJobs:
        """Made on first use, because Snakemake has no targets yet while it reads the rules."""
        shared = SharedJobs(self.graph, self.workflow.output_settings.dryrun)
        if self.workflow.is_main_process:
            shared.assign(self._asked_for())
        return shared

    def _asked_for(self) -> list[Task[Spec]]:
        """A shared job must train nothing that the command did not ask for."""
        targets, graph = set(self.workflow.dag_settings.targets), self.graph
        if not targets or targets & {"all", "runs"}:
            return [*graph.goals]
        return [graph.tasks[target] for target in sorted(targets) if target in graph.tasks]

    def shared_job(self, wildcards: Any) -> str:
        """The input of `collect_run`. Where no rule can make it, Snakemake turns to `train`."""
        output = Train.output_path().format_map(wildcards)
        return self.shared_jobs.job_of.get(output) or overrules.FINAL

    def stage(self, rule: str) -> StageRule:
        return StageRule(STAGES[rule], self)

    def adopt_rules(self) -> None:
        """Once all rules are read: hold each to its stage's inputs, and keep login work local."""
        for name, stage in STAGES.items():
            if set(self.workflow.get_rule(name).input.keys()) - {"gpu"} != set(stage.inputs):
                raise ValueError(f"The rule {name} must have the inputs {stage.inputs}.")
        self.workflow.localrules(*(n for n, s in STAGES.items() if s.machine is Machine.LOGIN))

    def targets(self, goal: str) -> list[str]:
        """Every run is asked for directly, or a deleted one that did not win would stay lost."""
        known = [task for jobs in self.cell_jobs for task in jobs.goals(goal)]
        return outputs(known) + self._cell_targets(goal)

    def test_results(self) -> list[str]:
        plain = (jobs for jobs in self.cell_jobs if not jobs.decisions)
        return outputs(task for jobs in plain for task in jobs.tests) + self._cell_targets("all")

    def _cell_targets(self, goal: str) -> list[str]:
        return [self.graph.cell_target(c.cell, goal) for c in self.cell_jobs if c.decisions]

    def rest_of_cell(self, wait_for: Callable[..., Any]) -> InputFunction:
        """The input function of a cell's target. `wait_for` raises until a checkpoint has run."""

        def of(wildcards: Any) -> list[str]:
            jobs = self.graph.advance(Cell(wildcards.dataset, wildcards.model, wildcards.regime))
            self.outputs.align(jobs.goals())
            self.shared_jobs.assign(jobs.goals())
            for decision in jobs.decisions:
                if not self.outputs.done[decision.output]:
                    wait_for(**decision.wildcards)
            return outputs(jobs.goals(wildcards.goal))

        return of

    def stamp(self, product: str, part: str = "all") -> str:
        """A cluster job makes none, and need not list all cells to name one."""
        if self.workflow.is_main_process:
            return stamps.stamp(self.graph, product, part)
        return f"results/receipts/{product}/{part}/unused.stamp"

    def started(self, logger: logging.Logger) -> None:
        workflow = self.workflow
        launch.remember(Path(workflow.workdir_init), workflow.dag_settings.targets)
        overrules.drop_default_rate_limit(workflow.scheduler)
        logger.addHandler(attempts.SchedulerErrors())
        if workflow.executor_plugin.name == "slurm":
            watch(workflow.scheduler._executor)
        if not stamps.is_current(self.graph, "tables"):
            mark_as_outdated()
        planned = (
            self.graph.tasks.get(f) for job in workflow.dag.needrun_jobs() for f in job.output
        )
        if downloads := [t for t in planned if isinstance(t, Download) and not t.is_done()]:
            from shapebias.jobs.stages.downloads import check_ready  # its client is slow to import

            with exit_on_user_error():
                check_ready(downloads)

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
