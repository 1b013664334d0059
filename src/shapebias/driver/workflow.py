"""The Snakefile's Python logic. It never imports Snakemake itself."""

import atexit
import inspect
import logging
import os
import re
import sys
from collections.abc import Callable, Mapping
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

from shapebias.common import forkserver
from shapebias.common.digests import MISSING, warn_once
from shapebias.common.errors import UserError, exit_on_user_error
from shapebias.common.hardware.sharing import OFFERED
from shapebias.common.parallel import collect_garbage_rarely
from shapebias.driver import launch, overrules
from shapebias.driver.loading import load_study, local_gpus
from shapebias.driver.planning.costs import work_of
from shapebias.driver.planning.hardware import Hardware
from shapebias.driver.progress import Progress
from shapebias.driver.slurm.watch import watch
from shapebias.driver.status import last_words
from shapebias.driver.together import SharedJobs
from shapebias.jobs import attempts
from shapebias.report.outdated import mark_as_outdated
from shapebias.spec import paths
from shapebias.spec.registry.regimes import BASE
from shapebias.spec.rows import HeadRow
from shapebias.study.graph import Graph
from shapebias.study.grid import Cell
from shapebias.study.stages import STAGES
from shapebias.study.stages.data import Download
from shapebias.study.stages.train import Train
from shapebias.study.storage import pruning, stamps
from shapebias.study.tasks import outputs

InputFunction = Callable[[Any], list[str]]
LONG_WAIT = 10_000  # GMAC, which take two cores about two minutes
GPU_CHECK = "gpu_check"  # This input holds a job back until the GPU has been tested.


class StageInput:
    """The input function of one named input of a stage's rule. `connect_rules` says which."""

    # Snakemake inspects the signature twice per call, which would slow down a large dry run.
    __signature__ = inspect.signature(lambda wildcards: None)
    pattern: str  # The rule's output.
    name: str

    def __init__(self, driver: "Driver") -> None:
        self.driver = driver

    def __call__(self, wildcards: Any) -> list[str]:
        driver, output = self.driver, self.pattern.format_map(wildcards)
        if driver.outputs.done.get(output):
            return [overrules.FINAL]
        if self.name == GPU_CHECK:
            return driver.pending_gpu_check
        try:
            return outputs(driver.graph.task(output).input(self.name))
        except UserError:  # It belongs to an earlier study, so Snakemake must not remake it.
            return [overrules.FINAL]


class Driver:
    """Loads the study, and tells the Snakefile which files to build and what they need."""

    def __init__(self, workflow: Any, config: Mapping[str, Any]) -> None:
        collect_garbage_rarely()
        self.workflow = workflow
        overrules.inherit_gpu_resources(workflow)
        self.graph = graph = load_study(workflow, config)
        is_dry_run = workflow.output_settings.dryrun
        self.outputs = overrules.DryRunOutputs() if is_dry_run else overrules.Outputs()
        # This list is never updated, because Snakemake follows a search through each cell's target.
        self.cell_jobs = graph.cell_jobs if workflow.is_main_process else []
        self.progress: Progress | None = None
        if workflow.is_main_process:
            with exit_on_user_error():
                self._align_outputs()
            if os.environ.get(launch.SHOW_PROGRESS) and not is_dry_run:
                self.progress = Progress(workflow, graph, logging.getLogger("snakemake.logging"))

    def _align_outputs(self) -> None:
        graph, done = self.graph, self.outputs.done
        # Outside a dry run, `settle_pruned` has already removed these runs' records.
        for run in pruning.pruned_winners(graph):
            done[run.output] = False
            self.outputs.remove(run.output)
        cached = [*graph.downloads, *graph.all_stylized, *graph.packs.values()]
        cached += [pack for packs in graph.extra_packs.values() for pack in packs]
        self.outputs.align([*graph.goals, *graph.without_training(), *graph.checks, *cached])
        for jobs, goal in product(self.cell_jobs, ("all", "runs")):
            is_done = jobs.is_settled and all(done[task.output] for task in jobs.goals(goal))
            if jobs.decisions and not is_done:
                self.outputs.remove(graph.cell_target(jobs, goal))
        for stamp, problem in stamps.problems():
            if problem.what != MISSING:
                warn_once(problem, "It will be rebuilt.")
            self.outputs.remove(str(stamp))

    def threads_for_gpu(self, most: int) -> int:
        workflow = self.workflow
        if not overrules.is_local(workflow) or "gpu" not in workflow.global_resources:
            return most
        gpus, cores = workflow.global_resources["gpu"].value, workflow.resource_settings.cores
        return min(most, max(1, cores // gpus)) if cores and gpus else most

    def shell_prefix(self) -> str:
        with exit_on_user_error():
            return overrules.shell_prefix(self.workflow, self.graph.study)

    @cached_property
    def needs_gpu(self) -> bool:
        """Whether the user asked for more than downloading and splitting the data."""
        targets = set(self.workflow.dag_settings.targets)
        return not targets or not targets <= {"downloads", "splits"}

    @cached_property
    def pending_gpu_check(self) -> list[str]:
        check = self.graph.gpu_check
        is_done = not check or self.outputs.done.get(check.output, True)
        return [check.output] if check and not is_done and self.needs_gpu else []

    @cached_property
    def shared_jobs(self) -> SharedJobs:
        """This waits for its first use, as the targets are unknown while the Snakefile is read."""
        shared = SharedJobs(self.graph, self.workflow.output_settings.dryrun)
        targets, graph = set(self.workflow.dag_settings.targets), self.graph
        if self.workflow.is_main_process and (not targets or targets & {"all", "runs"}):
            shared.assign(graph.goals)
        elif self.workflow.is_main_process:
            shared.assign(filter(None, map(graph.known, sorted(targets))))
        return shared

    def shared_job(self, wildcards: Any) -> str:
        """Return the job that trains this run with others.

        A run that trains alone gets a file that no rule can make, so that Snakemake uses the rule
        `train` in place of `collect_run`.
        """
        output = Train.output_path().format_map(wildcards)
        return self.shared_jobs.job_of.get(output) or overrules.FINAL

    def made_by(self, *rules: str) -> StageInput:
        """Return an input function. `rules` is only for the reader, and a test keeps it true."""
        return StageInput(self)

    def connect_rules(self) -> None:
        """Check each rule against its stage, and tell its inputs which they are."""
        for name, stage in STAGES.items():
            rule, pattern = self.workflow.get_rule(name), stage.output_path()
            # Snakemake adds the wildcards' constraints to a pattern.
            if [re.sub(r",[^}]*}", "}", file) for file in rule.output] != [pattern]:
                raise ValueError(f"The rule {name} must have the output {pattern}.")
            if set(rule.input.keys()) - {GPU_CHECK} != set(stage.inputs):
                raise ValueError(f"The rule {name} must have the inputs {stage.inputs}.")
            for key, function in rule.input.items():
                function.pattern, function.name = pattern, key
        overrules.leave_gpus_to_the_profile(self.workflow)

    def targets(self, goal: str) -> list[str]:
        """Return the outputs for the goal "all", or for "runs", which leaves out the tests.

        Every run is listed, or one that lost its search would not be trained again if deleted.
        """
        known = [task for jobs in self.cell_jobs for task in jobs.goals(goal)]
        return outputs(known) + self._cell_targets(goal)

    def test_results(self) -> list[str]:
        plain = (jobs for jobs in self.cell_jobs if not jobs.decisions)
        return outputs(task for jobs in plain for task in jobs.tests) + self._cell_targets("all")

    @cached_property
    def early_results(self) -> list[str]:
        """Return the test results of `base` and the linear heads, if long training comes after."""
        rows = self.graph.study.config.rows
        heads = [jobs for jobs in self.cell_jobs if isinstance(rows[jobs.cell.regime], HeadRow)]
        early = heads + [j for j in self.cell_jobs if j.cell.regime == BASE and not j.decisions]
        later = (run for jobs in self.cell_jobs if jobs not in early for run in jobs.runs)
        if not heads or sum(work_of(run).gmac for run in later if not run.is_done()) < LONG_WAIT:
            return []
        tests = (task for jobs in early for task in (*jobs.selections, jobs.causes))
        return outputs(filter(None, tests))

    @property
    def early_first(self) -> Callable[[Any], int] | int:
        """The `priority` of a cell's job: higher if the early report waits for that cell."""
        regimes = {self.graph.task(output).wildcards["regime"] for output in self.early_results}
        return (lambda wildcards: int(wildcards.regime in regimes)) if regimes else 0

    def _cell_targets(self, goal: str) -> list[str]:
        return [self.graph.cell_target(c, goal) for c in self.cell_jobs if c.decisions]

    def remaining_jobs(self, wait_for: Callable[..., Any]) -> InputFunction:
        """Return the input function that lists a search's jobs, again after each round.

        `wait_for` must raise an exception until the job that decides the next round has run.
        """

        def input_files(wildcards: Any) -> list[str]:
            cell = Cell(wildcards.dataset, wildcards.model, wildcards.regime)
            jobs = self.graph.fold_with(cell, wildcards.key).advance(cell)
            self.outputs.align(jobs.goals())
            self.shared_jobs.assign(jobs.goals())
            for decision in jobs.decisions:
                if not self.outputs.done[decision.output]:
                    wait_for(**decision.wildcards)
            return outputs(jobs.goals(wildcards.goal))

        return input_files

    def stamp(self, product: str, part: str = "all") -> str:
        """A cluster job gets a placeholder, since the real path takes planning every cell."""
        if self.workflow.is_main_process:
            return stamps.stamp(self.graph, product, part)
        return f"results/receipts/{product}/{part}/unused.stamp"

    def started(self, logger: logging.Logger) -> None:
        workflow = self.workflow
        attempts.forget_scripts()
        launch.remember(Path(workflow.workdir_init), workflow.dag_settings.targets)
        logger.addHandler(attempts.SchedulerErrors())
        if workflow.executor_plugin.name == "slurm":
            watch(workflow.scheduler._executor)
        is_local = workflow.executor_plugin.name == "local"
        if not (is_local and self.needs_gpu):  # Splits alone need few of the server's imports.
            os.environ.pop(forkserver.ADDRESS, None)
        config = self.graph.study.config
        os.environ[OFFERED] = " ".join(local_gpus(workflow, config)) if is_local else ""
        if not stamps.is_current(self.graph, "tables"):
            mark_as_outdated()
        planned = map(self.graph.known, (f for j in workflow.dag.needrun_jobs() for f in j.output))
        if downloads := [t for t in planned if isinstance(t, Download) and not t.is_done()]:
            from shapebias.jobs.stages.downloads import check_ready  # kagglehub is slow to import.

            with exit_on_user_error():
                check_ready(downloads)
        if self.progress and is_local:
            self.progress.start(
                Hardware.here(workflow.resource_settings.cores, config.train.device)
            )
        elif self.progress:
            self.progress.start(Hardware.cluster(min(workflow.nodes or 1, 1000)))

    def failed(self) -> None:
        """Write the tables for whatever has finished, after Snakemake has stopped with an error."""
        from shapebias.report.publish import write_tables

        if self.progress:
            self.progress.stop()
        graph = Graph(self.graph.study)
        # Snakemake prints more after this function has returned, and the cause should come last.
        atexit.register(print, f"\n{last_words(graph)}", file=sys.stderr)
        if any(Path(run.output).exists() for run in graph.all_runs):
            write_tables(graph)
            print(
                f"{paths.TABLES} holds the finished results, and marks the missing ones. "
                "`shapebias run partial` also tests the best run so far of each unfinished row.",
                file=sys.stderr,
            )
