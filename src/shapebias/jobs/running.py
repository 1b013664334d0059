"""This module runs one job, writes its log, and records whether it succeeded."""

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
    """Send log messages both to the terminal and to the job's log file.

    Redirecting the output in the shell would keep SLURM's signals from reaching this process in
    time.
    """
    Path(task.log).parent.mkdir(parents=True, exist_ok=True)
    terminal, file = logging.StreamHandler(), logging.FileHandler(task.log, encoding="utf-8")
    terminal.setFormatter(logging.Formatter(f"[{task.title}] %(message)s"))
    file.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    log.handlers, log.propagate = [terminal, file], False
    log.setLevel(logging.INFO)


def attempt(task: Task[Spec], work: Callable[[], None], within: Task[Spec] | None = None) -> int:
    """Call `work` to carry out a job, record the outcome, and return the exit code.

    If the work is one of several training runs in a single cluster job, `within` is that job.
    """
    log_to_terminal_and_file(task)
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
