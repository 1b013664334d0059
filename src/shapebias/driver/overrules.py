"""Every place where we overrule Snakemake, and why.

Snakemake judges a job by file times, code and declared outputs. That both misses changes and
repeats finished work, so costly work is named by its spec, and the driver says what is done.
"""

import os
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from shapebias.driver import launch
from shapebias.driver.slurm.profile import with_every_gpu_rule
from shapebias.spec.specs import Spec
from shapebias.study.stages.train import Train, TrainTogether
from shapebias.study.tasks import Task, walk

# An input that no rule can make. Snakemake then takes the job's existing output as a given file.
# Otherwise a purged shard, or an edit of a rule, would train every finished run behind it again.
FINAL = "results/receipts/this-work-is-final"


class Outputs:
    """Makes each declared output say whether its task is done, as Snakemake sees only that file.

    Other studies fill the cache, scratch is purged and files are damaged, all behind its back.
    """

    def __init__(self) -> None:
        self.done: dict[str, bool] = {}  # what each task was when it was first seen

    def align(self, goals: Iterable[Task[Spec]]) -> None:
        for task, is_done in walk(goal for goal in goals if goal.output not in self.done):
            if task.output not in self.done:
                self.done[task.output] = is_done
                self._align(task, is_done)

    def _align(self, task: Task[Spec], is_done: bool) -> None:
        task.align_output(is_done)

    def remove(self, path: str) -> None:
        Path(path).unlink(missing_ok=True)


class PretendedOutputs(Outputs):
    """A dry run must change no file, so Snakemake's own look at the files is changed instead."""

    def __init__(self) -> None:
        super().__init__()
        self._exists: dict[str, bool] = {}

    def _pretend(self, path: str, exists: bool) -> None:
        if not self._exists:  # not before, as a large dry run would feel it
            self._change_snakemakes_look()
        self._exists[path] = exists

    def _change_snakemakes_look(self) -> None:
        io = sys.modules["snakemake.io"]
        answers: dict[str, Callable[[str], object]] = {
            "exists_local": self._exists.__getitem__,
            "mtime_uncached": lambda _: io.Mtime(local=time.time()),
            "size_local": lambda _: 0,
            "is_checksum_eligible": lambda _: False,
        }
        for name, answer in answers.items():
            setattr(io._IOFile, name, self._instead(getattr(io._IOFile, name), answer))

    def _instead(self, method: Any, answer: Callable[[str], object]) -> Any:
        async def look(file: str, *arguments: object, **options: object) -> object:
            return (
                answer(file) if file in self._exists else await method(file, *arguments, **options)
            )

        return look

    def _align(self, task: Task[Spec], is_done: bool) -> None:
        if is_done != os.path.exists(task.output):  # noqa: PTH110 - a Path costs more than the call
            self._pretend(task.output, is_done)

    def remove(self, path: str) -> None:
        if Path(path).exists():
            self._pretend(path, False)


def hide_config_files(workflow: Any) -> None:
    """Queued jobs would be told to open them, though they may be edited or gone by then."""
    workflow.config_settings.configfiles = []


def give_new_stages_their_gpu(workflow: Any) -> None:
    """A profile names each rule, so a copy from an earlier release lacks the newer ones."""
    settings = workflow.resource_settings
    settings.overwrite_resources = with_every_gpu_rule(settings.overwrite_resources)
    threads = dict(settings.overwrite_threads)
    if Train.rule in threads:  # on a CPU, another count would round differently
        settings.overwrite_threads = {TrainTogether.rule: threads[Train.rule]} | threads
    for cached in ("_parsed_overwrite_resources", "_parsed_overwrite_threads"):
        vars(settings).pop(cached, None)


def shell_prefix(workflow: Any) -> str:
    """With `--sdm conda`, jobs run this package's code on the environment's libraries.

    Snakemake drops PYTHONPATH for such jobs, so their shell has to set it. In a command or
    its params, a path would make a reinstall look like a change.
    """
    methods = {method.name for method in workflow.deployment_settings.deployment_method}
    if "CONDA" not in methods:
        os.environ["SHAPEBIAS_PYTHON"] = sys.executable
        return "set -euo pipefail; "
    os.environ.update(SHAPEBIAS_PYTHON="python", SHAPEBIAS_CODE=str(launch.package_alone()))
    return 'set -euo pipefail; export PYTHONPATH="$SHAPEBIAS_CODE"; '


def drop_default_rate_limit(scheduler: Any) -> None:
    """Under a limit, each job that ends leaves a thread that wakes the scheduler every second.

    A hundred of them take a quarter of a core. Snakemake has no flag for no limit, and its default
    is one that our jobs never reach.
    """
    limit = scheduler.job_rate_limiter
    if limit and (limit.max_jobs, limit.timespan) == (100, 1):
        scheduler.job_rate_limiter = None
