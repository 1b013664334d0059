"""This entry point runs the job that produces the output file given on the command line."""

import os
import sys
from contextlib import nullcontext
from pkgutil import resolve_name

from shapebias.common.errors import exit_on_user_error
from shapebias.common.hardware import sharing
from shapebias.common.parallel import let_waiting_threads_sleep
from shapebias.jobs.running import START_AGAIN, attempt
from shapebias.study.graph import Graph
from shapebias.study.storage.frozen_files import load_frozen
from shapebias.study.tasks import Machine


def main(output: str, is_own_process: bool = False) -> int:
    with exit_on_user_error():
        graph = Graph(load_frozen())
        task = graph.task(output)
    # A compute node may have no network, or one that never answers. Its downloads are done already.
    if is_own_process and task.machine is not Machine.LOGIN:
        os.environ["HF_HUB_OFFLINE"] = "1"
    if graph.gpu_check:
        os.environ[sharing.CONTIGUOUS] = " ".join(graph.gpu_check.contiguous())

    def work() -> None:
        gpus = sharing.offered_gpus() if task.machine is Machine.GPU else []
        with sharing.claim(gpus) if gpus else nullcontext():
            # The stage's module is imported this late because some stages do not need PyTorch.
            resolve_name(f"shapebias.jobs.stages.{task.function}")(task)

    return attempt(task, work)


if __name__ == "__main__":
    let_waiting_threads_sleep()
    if (code := main(sys.argv[1], is_own_process=True)) == START_AGAIN:
        os.execv(sys.executable, sys.orig_argv)
    sys.exit(code)
