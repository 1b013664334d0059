"""Run the task that makes one output, and leave a note on how that went."""

import logging
import sys
from pathlib import Path
from pkgutil import resolve_name

from shapebias.cluster import attempts
from shapebias.errors import Interrupted, UserError, describe_failure, exit_on_user_error
from shapebias.study.frozen import thaw
from shapebias.study.graph import Graph
from shapebias.study.tasks import Task

TRY_AGAIN = 75  # EX_TEMPFAIL
# Imported on demand, as some need no torch.
STAGES = {
    "download": "downloads:download",
    "fetch_weights": "weights:fetch_weights",
    "render": "data:render",
    "pack": "data:pack",
    "style_bank": "style:style_bank",
    "stylize": "style:stylize",
    "gather_shards": "inputs:gather",
    "train": "train:train",
    "train_pilot": "train:train",
    "decide": "decide:decide",
    "predict": "predict:predict",
    "probe_images": "probes:probe_images",
    "probe": "probes:probe",
}

log = logging.getLogger("shapebias")


def log_to_terminal_and_file(task: Task) -> None:
    """A shell redirection would keep SLURM's signals from reaching this process in time."""
    Path(task.log).parent.mkdir(parents=True, exist_ok=True)
    terminal, file = logging.StreamHandler(), logging.FileHandler(task.log, encoding="utf-8")
    terminal.setFormatter(logging.Formatter(f"[{task.title}] %(message)s"))
    file.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    log.handlers, log.propagate = [terminal, file], False
    log.setLevel(logging.INFO)


def main(output: str) -> int:
    with exit_on_user_error():
        study = thaw()
        task = Graph(study).task(output)
    log_to_terminal_and_file(task)
    try:
        attempts.started(output)
        resolve_name(f"shapebias.jobs.{STAGES[task.rule]}")(study, task)
        if task.entries:
            task.write_receipt()
    except Exception as error:
        cause, expected = describe_failure(error), isinstance(error, UserError | Interrupted)
        log.error("error: %s", error if expected else cause, exc_info=not expected)
        attempts.failed(output, cause)
        return TRY_AGAIN if isinstance(error, Interrupted) else 1
    attempts.succeeded(output)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
