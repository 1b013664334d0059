"""This module holds each place where we override Snakemake's behaviour, with the reason.

Snakemake decides whether to run a job from file times, code and declared outputs. That both misses
changes and repeats finished work. Expensive outputs are therefore named by a hash of the settings
that determine them, and we tell Snakemake which ones are done.
"""

import os
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from shapebias.common.errors import UserError
from shapebias.driver import container, launch
from shapebias.driver.slurm.profile import GPU_RULES, with_every_gpu_rule
from shapebias.spec.frozen import Study
from shapebias.spec.specs import Spec
from shapebias.study.stages.train import Train, TrainTogether
from shapebias.study.tasks import Task, walk

# No rule can make this input, so Snakemake treats the existing output of a job that asks for it as
# a source file. Otherwise, a purged shard or an edited rule would retrain every finished run that
# depends on it.
FINAL = "results/receipts/this-work-is-final"


class Outputs:
    """This class makes each job's output file exist exactly when the job is done.

    Snakemake sees only that file. By itself it would not notice when another study fills the cache,
    the cluster deletes old files, or a file is damaged.
    """

    def __init__(self) -> None:
        self.done: dict[str, bool] = {}  # by output, whether the task was done when first seen

    def align(self, goals: Iterable[Task[Spec]]) -> None:
        """Create or delete the output file of each job in `goals`, to show whether it is done.

        The same is done for the jobs that the unfinished ones depend on.
        """
        for task, is_done in walk(goal for goal in goals if goal.output not in self.done):
            if task.output not in self.done:
                self.done[task.output] = is_done
                self._align(task, is_done)

    def _align(self, task: Task[Spec], is_done: bool) -> None:
        task.align_output(is_done)

    def remove(self, path: str) -> None:
        Path(path).unlink(missing_ok=True)


class DryRunOutputs(Outputs):
    """This class makes Snakemake see which jobs are done in a dry run, without changing any file.

    It patches Snakemake's file checks, so that output files only appear to be created or deleted.
    """

    def __init__(self) -> None:
        super().__init__()
        self._exists: dict[str, bool] = {}

    def _pretend(self, path: str, exists: bool) -> None:
        # Patch only when needed, because the patch slows down a large dry run.
        if not self._exists:
            self._patch_snakemake_io()
        self._exists[path] = exists

    def _patch_snakemake_io(self) -> None:
        io = sys.modules["snakemake.io"]
        replacements: dict[str, Callable[[str], object]] = {
            "exists_local": self._exists.__getitem__,
            "mtime_uncached": lambda _: io.Mtime(local=time.time()),
            "size_local": lambda _: 0,
            "is_checksum_eligible": lambda _: False,
        }
        for name, replacement in replacements.items():
            setattr(io._IOFile, name, self._patched(getattr(io._IOFile, name), replacement))

    def _patched(self, method: Any, replacement: Callable[[str], object]) -> Any:
        async def patched(file: str, *arguments: object, **options: object) -> object:
            if file in self._exists:
                return replacement(file)
            return await method(file, *arguments, **options)

        return patched

    def _align(self, task: Task[Spec], is_done: bool) -> None:
        if is_done != os.path.exists(task.output):  # noqa: PTH110 - Building a Path is slower.
            self._pretend(task.output, is_done)

    def remove(self, path: str) -> None:
        if Path(path).exists():
            self._pretend(path, False)


def hide_config_files(workflow: Any) -> None:
    """Stop Snakemake from passing the config files to cluster jobs.

    The files may have been edited or deleted by the time a queued job starts.
    """
    workflow.config_settings.configfiles = []


def inherit_gpu_resources(workflow: Any) -> None:
    """Give default resources to each kind of GPU job that the user's SLURM profile does not list.

    A profile lists the kinds of job (Snakemake rules) by name, so a profile that was copied from an
    earlier release lacks the newer ones. Each of those gets the resources of a similar rule.
    """
    settings = workflow.resource_settings
    settings.overwrite_resources = with_every_gpu_rule(settings.overwrite_resources)
    threads = dict(settings.overwrite_threads)
    # On a CPU, a different thread count would change the rounding, and so the results.
    if Train.rule in threads:
        settings.overwrite_threads = {TrainTogether.rule: threads[Train.rule]} | threads
    for cached in ("_parsed_overwrite_resources", "_parsed_overwrite_threads"):
        vars(settings).pop(cached, None)


def schedule_by_gpu(workflow: Any, gpus: int) -> None:
    """Make every GPU job ask for one GPU, and let only as many run at once as there are GPUs.

    A profile cannot count a machine's GPUs, and a study may run with no profile at all.
    """
    settings = workflow.resource_settings
    by_rule = dict(settings.overwrite_resources)
    for rule in GPU_RULES:
        own = {name: getattr(value, "raw", value) for name, value in by_rule.get(rule, {}).items()}
        by_rule[rule] = {"gpu": 1} | own
    settings.overwrite_resources = by_rule
    vars(settings).pop("_parsed_overwrite_resources", None)
    if "gpu" not in workflow.global_resources:
        workflow.register_resource("gpu", gpus)


def prioritise(workflow: Any, rule: str) -> None:
    """Do as the flag `--prioritize` does. A rule's own `priority` does not pass to its inputs."""
    workflow.dag.priorityrules.add(workflow.get_rule(rule))
    workflow.dag.update_priority()


def shell_prefix(workflow: Any, study: Study) -> str:
    """Choose the Python that jobs run, and return the prefix for their shell commands.

    With `--sdm conda`, jobs run this package's code with a conda environment's libraries. Snakemake
    drops PYTHONPATH for such jobs, so their shell has to set it. The path is passed in an
    environment variable. If it were written into the job's command or parameters, Snakemake would
    take a reinstall for a change to the job.

    With `--sdm apptainer`, jobs run with an image's libraries. Snakemake's `container` directive
    would bind none of the study's inputs, and would hide the downloads in the user's home folder.
    """
    methods = {method.name for method in workflow.deployment_settings.deployment_method}
    if {"CONDA", "APPTAINER"} <= methods:
        raise UserError("Choose either `--sdm conda` or `--sdm apptainer`.")
    if "CONDA" not in methods:
        arguments = workflow.deployment_settings.apptainer_args
        python = container.python_in(study, arguments) if "APPTAINER" in methods else sys.executable
        os.environ["SHAPEBIAS_PYTHON"] = str(python)
        return "set -euo pipefail; "
    os.environ.update(
        SHAPEBIAS_PYTHON="python", SHAPEBIAS_CODE=str(launch.isolated_package_folder())
    )
    return 'set -euo pipefail; export PYTHONPATH="$SHAPEBIAS_CODE"; '


def drop_default_rate_limit(scheduler: Any) -> None:
    """Remove Snakemake's default limit on jobs per second, but keep any limit that the user set.

    Under a limit, each finished job leaves a thread that wakes the scheduler every second, and a
    hundred such threads use a quarter of a core. Snakemake has no flag to turn the limit off, and
    our jobs never reach the default one.
    """
    limit = scheduler.job_rate_limiter
    if limit and (limit.max_jobs, limit.timespan) == (100, 1):
        scheduler.job_rate_limiter = None
