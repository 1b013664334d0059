"""Each place where we override Snakemake's behaviour, with the reason.

Snakemake decides whether to run a job from file times, code and declared outputs. That both misses
changes and repeats finished work. So costly outputs are named by their specs, and we tell Snakemake
which ones are done.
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
    """Makes each job's output exist exactly when the job is done.

    Snakemake sees only that file. By itself it would not notice when another study fills the cache,
    the cluster deletes old files, or a file is damaged.
    """

    def __init__(self) -> None:
        self.done: dict[str, bool] = {}  # by output, whether the task was done when first seen

    def align(self, goals: Iterable[Task[Spec]]) -> None:
        """Create or delete the output of each goal, and of all that the unfinished ones need."""
        for task, is_done in walk(goal for goal in goals if goal.output not in self.done):
            if task.output not in self.done:
                self.done[task.output] = is_done
                self._align(task, is_done)

    def _align(self, task: Task[Spec], is_done: bool) -> None:
        task.align_output(is_done)

    def remove(self, path: str) -> None:
        Path(path).unlink(missing_ok=True)


class DryRunOutputs(Outputs):
    """Patches Snakemake's file checks, so that outputs only appear to be created or deleted."""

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
    """Keep them from cluster jobs. They may be edited or deleted before a queued job starts."""
    workflow.config_settings.configfiles = []


def inherit_gpu_resources(workflow: Any) -> None:
    """Give each GPU rule that the profile omits the resources of the rule that it is `like`.

    A profile that was copied from an earlier release does not name the newer rules.
    """
    settings = workflow.resource_settings
    settings.overwrite_resources = with_every_gpu_rule(settings.overwrite_resources)
    threads = dict(settings.overwrite_threads)
    # On a CPU, a different thread count would change the rounding, and so the results.
    if Train.rule in threads:
        settings.overwrite_threads = {TrainTogether.rule: threads[Train.rule]} | threads
    for cached in ("_parsed_overwrite_resources", "_parsed_overwrite_threads"):
        vars(settings).pop(cached, None)


def is_local(workflow: Any) -> bool:
    """Return whether this is the driver of jobs on its own machine. Only a cluster has `nodes`."""
    return bool(workflow.is_main_process and not workflow.nodes)


def leave_gpus_to_the_profile(workflow: Any) -> None:
    """On a cluster, replace each rule's `gpu=1` by what the profile says, which may be nothing.

    Otherwise it would be sent beside a profile's `gres`, or to a cluster that has no GPUs.
    """
    if not is_local(workflow):
        settings = workflow.resource_settings
        for name in GPU_RULES:
            if "gpu" not in settings.overwrite_resources.get(name, {}):
                default = dict(settings._parsed_default_resources).get("gpu")
                workflow.get_rule(name).resources["gpu"] = default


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
