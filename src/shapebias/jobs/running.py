"""Doing one task, with its log and a note on how that went."""

import logging
from collections.abc import Callable
from pathlib import Path

from shapebias.common.errors import Interrupted, RestartNeeded, UserError, describe_failure
from shapebias.jobs import attempts
from shapebias.spec.specs import Spec
from shapebias.study.tasks import Task

TRY_AGAIN = 75  # EX_TEMPFAIL
START_AGAIN = 76

log = logging.getLogger("shapebias")


def log_to_terminal_and_file(task: Task[Spec]) -> None:
    """A shell redirection would keep SLURM's signals from reaching this process in time."""
    Path(task.log).parent.mkdir(parents=True, exist_ok=True)
    terminal, file = logging.StreamHandler(), logging.FileHandler(task.log, encoding="utf-8")
    terminal.setFormatter(logging.Formatter(f"[{task.title}] %(message)s"))
    file.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    log.handlers, log.propagate = [terminal, file], False
    log.setLevel(logging.INFO)


def attempt(task: Task[Spec], work: Callable[[], None], within: Task[Spec] | None = None) -> int:
    """Its exit code. `within` is the job that it shares with others."""
    log_to_terminal_and_file(task)
    try:
        attempts.started(task.output, (within or task).output)
        work()
        task.align_output(done=True)
    except RestartNeeded as error:
        log.warning("Starting again, as %s", error)
        return START_AGAIN
    except Exception as error:
        cause, expected = describe_failure(error), isinstance(error, UserError | Interrupted)
        log.error("error: %s", error if expected else cause, exc_info=not expected)
        attempts.failed(task.output, cause)
        return TRY_AGAIN if isinstance(error, Interrupted) else 1
    attempts.succeeded(task.output)
    return 0
