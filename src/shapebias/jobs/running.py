"""Runs one job, with its log and a note of how it ended."""

import logging
import os
import sys
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from pkgutil import resolve_name

from shapebias.common.errors import (
    Interrupted,
    RestartNeeded,
    UserError,
    describe_failure,
    exit_on_user_error,
)
from shapebias.common.hardware import sharing
from shapebias.common.progress import is_quiet
from shapebias.jobs import START_AGAIN, attempts
from shapebias.spec.specs import Spec
from shapebias.study.graph import Graph
from shapebias.study.storage.frozen_files import load_frozen
from shapebias.study.tasks import Machine, Task

TRY_AGAIN = 75  # EX_TEMPFAIL

log = logging.getLogger("shapebias")


def run_job(output: str, is_own_process: bool) -> int:
    with exit_on_user_error():
        graph = Graph(load_frozen())
        task = graph.task(output)
    # A compute node may have no network, or one that never answers. Its downloads are done already.
    if is_own_process and task.machine is not Machine.LOGIN:
        os.environ["HF_HUB_OFFLINE"] = "1"
        if constants := sys.modules.get("huggingface_hub.constants"):  # A fork has read it already.
            vars(constants)["HF_HUB_OFFLINE"] = True
    if graph.gpu_check:
        os.environ[sharing.CONTIGUOUS] = " ".join(graph.gpu_check.contiguous())

    def work() -> None:
        gpus = sharing.offered_gpus() if task.machine is Machine.GPU else []
        with sharing.claim(gpus) if gpus else nullcontext():
            resolve_name(f"shapebias.jobs.stages.{task.function}")(task)

    return attempt(task, work)


def write_pages(rule: str, function: str, *arguments: str) -> None:
    """Call a function of `shapebias.report` on the study, and note a user's error for `status`."""
    with exit_on_user_error():
        try:
            resolve_name(f"shapebias.report.{function}")(Graph(load_frozen()), *arguments)
        except (UserError, OSError) as error:
            attempts.script_failed(rule, describe_failure(error))
            raise


def attempt(task: Task[Spec], work: Callable[[], None], within: Task[Spec] | None = None) -> int:
    """Do a task's work, and return its exit code. `within` is the job that it shares, if any."""
    # Redirecting the output in the shell would keep SLURM's signals from arriving in time.
    Path(task.log).parent.mkdir(parents=True, exist_ok=True)
    terminal, file = logging.StreamHandler(), logging.FileHandler(task.log, encoding="utf-8")
    terminal.setFormatter(logging.Formatter(f"[{task.title}] %(message)s"))
    terminal.setLevel(logging.WARNING if is_quiet() else logging.INFO)
    file.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    log.handlers, log.propagate = [terminal, file], False
    log.setLevel(logging.INFO)
    try:
        attempts.started(task.output, (within or task).output)
        work()
        task.align_output(done=True)
    except RestartNeeded as error:
        log.warning("Restarting the job, because %s", error)
        return START_AGAIN
    except Exception as error:
        cause, expected = describe_failure(error), isinstance(error, UserError | Interrupted)
        log.error("error: %s", error if expected else cause, exc_info=not expected)
        attempts.failed(task.output, cause)
        return TRY_AGAIN if isinstance(error, Interrupted) else 1
    attempts.succeeded(task.output)
    return 0
