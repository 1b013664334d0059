"""This module holds the Snakefile's Python logic. It never imports Snakemake itself."""

import atexit
import gc
import inspect
import logging
import os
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
from shapebias.driver import launch, overrules
from shapebias.driver.loading import load_study, local_gpus
from shapebias.driver.planning.costs import work_of
from shapebias.driver.planning.hardware import Hardware
from shapebias.driver.progress import EARLY_REPORT, Progress
from shapebias.driver.slurm.watch import watch
from shapebias.driver.status import last_words
from shapebias.driver.together import SharedJobs
from shapebias.jobs import attempts
from shapebias.report.outdated import mark_as_outdated
from shapebias.spec import paths
from shapebias.spec.registry.regimes import BASE
from shapebias.spec.specs import Spec
from shapebias.study.graph import Graph
from shapebias.study.grid import Cell
from shapebias.study.stages import STAGES
from shapebias.study.stages.data import Download
from shapebias.study.stages.train import Train
from shapebias.study.storage import pruning, stamps
from shapebias.study.tasks import Machine, Task, outputs

InputFunction = Callable[[Any], list[str]]
LONG_WAIT = 10_000  # GMAC, which take two cores about two minutes


class StageRule:
    """This class tells Snakemake the output, log, threads and inputs of one kind of job."""

    def __init__(self, stage: type[Task[Spec]], driver: "Driver") -> None:
        self.output, self.log, self.threads = stage.output_path(), stage.log_path(), stage.threads
        if stage.machine is Machine.GPU:
            self.threads = min(self.threads, driver.cores_per_gpu or self.threads)
        self._graph, self._done, self._driver = driver.graph, driver.outputs.done, driver
        self._has_inputs = bool(stage.inputs)

    @property
    def gpu_check(self) -> InputFunction | list[str]:
        """Return the input that makes Snakemake hold a GPU job until the GPU has been tested."""
        check = self._graph.gpu_check
        waiting = [check.output] if check and not self._done.get(check.output, True) else []
        # The stage's other inputs already keep Snakemake from rerunning a finished job.
        if not waiting and self._has_inputs:
            return []

        def input_files(wildcards: Any) -> list[str]:
            if self._done.get(self.output.format_map(wildcards)):
                return [overrules.FINAL]
            return waiting if waiting and self._driver.needs_gpu else []

        return _with_signature(input_files)

    def needs(self, name: str) -> InputFunction:
        """Return a function that tells Snakemake which files a job's input `name` consists of."""

        def input_files(wildcards: Any) -> list[str]:
            output = self.output.format_map(wildcards)
            try:
                task = self._graph.task(output)
            # The output belongs to an earlier study, so Snakemake must not remake it.
            except UserError:
                return [overrules.FINAL]
            return [overrules.FINAL] if self._done.get(output) else outputs(task.input(name))

        return _with_signature(input_files)


def _with_signature(function: InputFunction) -> InputFunction:
    """Precompute the signature of a function that lists a job's inputs, and return the function.

    Snakemake inspects the signature twice per call, which would slow down a large dry run.
    """
    function.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
    return function


class Driver:
    """This class loads the study, and tells the Snakefile which files to build and what they need.

    It also holds the functions that run when Snakemake starts and when it fails.
    """

    def __init__(self, workflow: Any, config: Mapping[str, Any]) -> None:
        # Collect garbage rarely, because a large DAG has many small objects that all stay in use.
        gc.set_threshold(50_000)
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
        """Create or delete the output files that Snakemake checks, to match which jobs are done."""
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
        for stamp in stamps.all_stamps():
            if problem := next(stamps.problems_under(stamp), None):
                if problem.what != MISSING:
                    warn_once(problem, "It will be rebuilt.")
                self.outputs.remove(str(stamp))

    @cached_property
    def cores_per_gpu(self) -> int | None:
        """Return how many cores a job may take if every GPU of this machine is to have a job."""
        workflow = self.workflow
        if workflow.nodes or not workflow.is_main_process or "gpu" not in workflow.global_resources:
            return None
        gpus, cores = workflow.global_resources["gpu"].value, workflow.resource_settings.cores
        return max(1, cores // gpus) if cores and gpus else None

    def shell_prefix(self) -> str:
        with exit_on_user_error():
            return overrules.shell_prefix(self.workflow, self.graph.study)

    @cached_property
    def needs_gpu(self) -> bool:
        """Return whether the user asked for more than downloading and splitting the data."""
        targets = set(self.workflow.dag_settings.targets)
        return not targets or not targets <= {"downloads", "splits"}

    @cached_property
    def shared_jobs(self) -> SharedJobs:
        """Return which training runs are grouped together into a single cluster job.

        This is computed on first use, because while Snakemake reads the Snakefile it does not yet
        know what the user asked it to build.
        """
        shared = SharedJobs(self.graph, self.workflow.output_settings.dryrun)
        if self.workflow.is_main_process:
            shared.assign(self._asked_for())
        return shared

    def _asked_for(self) -> list[Task[Spec]]:
        """Return the jobs that the user asked for on the command line.

        When several training runs are grouped into one cluster job, only runs that these need
        count.
        """
        targets, graph = set(self.workflow.dag_settings.targets), self.graph
        if not targets or targets & {"all", "runs"}:
            return [*graph.goals]
        return list(filter(None, map(graph.known, sorted(targets))))

    def shared_job(self, wildcards: Any) -> str:
        """Return the output file of the cluster job that trains this run together with others.

        The Snakemake rule `collect_run` waits for that file, and `wildcards` identifies the run.
        For a run that is trained alone, return a file that no rule can make, so that Snakemake uses
        the `train` rule instead.
        """
        output = Train.output_path().format_map(wildcards)
        return self.shared_jobs.job_of.get(output) or overrules.FINAL

    def stage(self, rule: str) -> StageRule:
        return StageRule(STAGES[rule], self)

    def check_rules(self) -> None:
        """Check that each Snakemake rule has the inputs that its class in `study/stages/` declares.

        Also mark the rules that run on the login node, so that they are not submitted to SLURM. The
        Snakefile calls this after it has defined all rules.
        """
        for name, stage in STAGES.items():
            if set(self.workflow.get_rule(name).input.keys()) - {"gpu"} != set(stage.inputs):
                raise ValueError(f"The rule {name} must have the inputs {stage.inputs}.")
        self.workflow.localrules(*(n for n, s in STAGES.items() if s.machine is Machine.LOGIN))

    def targets(self, goal: str) -> list[str]:
        """Return the files that Snakemake must build to complete the study.

        If `goal` is "runs", they cover only training. If it is "all", they cover testing too. Every
        run is listed, and not only the best. Otherwise, a run that lost its hyperparameter search
        would not be trained again if it were deleted.
        """
        known = [task for jobs in self.cell_jobs for task in jobs.goals(goal)]
        return outputs(known) + self._cell_targets(goal)

    def test_results(self) -> list[str]:
        """Return the files with the best models' test results, which the tables depend on."""
        plain = (jobs for jobs in self.cell_jobs if not jobs.decisions)
        return outputs(task for jobs in plain for task in jobs.tests) + self._cell_targets("all")

    @cached_property
    def early_results(self) -> list[str]:
        """Return the test results of `base` and the linear heads, if long training comes after."""
        rows = self.graph.study.config.rows
        heads = [jobs for jobs in self.cell_jobs if rows[jobs.cell.regime].method.is_head]
        early = heads + [j for j in self.cell_jobs if j.cell.regime == BASE and not j.decisions]
        later = (run for jobs in self.cell_jobs if jobs not in early for run in jobs.runs)
        if not heads or sum(work_of(run).gmac for run in later if not run.is_done()) < LONG_WAIT:
            return []
        tests = (task for jobs in early for task in (*jobs.selections, jobs.causes))
        return outputs(filter(None, tests))

    def _cell_targets(self, goal: str) -> list[str]:
        return [self.graph.cell_target(c, goal) for c in self.cell_jobs if c.decisions]

    def remaining_jobs(self, wait_for: Callable[..., Any]) -> InputFunction:
        """Return a function that tells Snakemake which jobs a hyperparameter search needs so far.

        Snakemake calls that function again after each round of the search. `wait_for` must raise an
        exception until the job that decides the next round has run.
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
        """Return the path of the file (stamp) that exists only if report files are up to date.

        Cluster jobs write no stamps. They get a placeholder path, because computing the real one
        would list every job of the study.
        """
        if self.workflow.is_main_process:
            return stamps.stamp(self.graph, product, part)
        return f"results/receipts/{product}/{part}/unused.stamp"

    def started(self, logger: logging.Logger) -> None:
        """Set up job monitoring and check the pending downloads, when Snakemake starts a study."""
        workflow = self.workflow
        attempts.forget_scripts()
        launch.remember(Path(workflow.workdir_init), workflow.dag_settings.targets)
        overrules.drop_default_rate_limit(workflow.scheduler)
        logger.addHandler(attempts.SchedulerErrors())
        if workflow.executor_plugin.name == "slurm":
            watch(workflow.scheduler._executor)
        is_local = workflow.executor_plugin.name == "local"
        if not (is_local and self.needs_gpu):  # Splits alone need few of the server's imports.
            os.environ.pop(forkserver.ADDRESS, None)
        os.environ[OFFERED] = " ".join(local_gpus(workflow, self.graph.study.config) * is_local)
        if not stamps.is_current(self.graph, "tables"):
            mark_as_outdated()
        planned = (
            self.graph.tasks.get(f) for job in workflow.dag.needrun_jobs() for f in job.output
        )
        if downloads := [t for t in planned if isinstance(t, Download) and not t.is_done()]:
            # This module is imported late because kagglehub is slow to import.
            from shapebias.jobs.stages.downloads import check_ready

            with exit_on_user_error():
                check_ready(downloads)
        overrules.prioritise(workflow, EARLY_REPORT)
        if self.progress and is_local:
            device = self.graph.study.config.train.device
            self.progress.start(Hardware.here(workflow.resource_settings.cores, device))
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
