"""This entry point runs the job that produces the output file given on the command line."""

import os
import sys
from pkgutil import resolve_name

from shapebias.common.errors import exit_on_user_error
from shapebias.common.parallel import let_waiting_threads_sleep
from shapebias.jobs.running import START_AGAIN, attempt
from shapebias.study.graph import Graph
from shapebias.study.storage.frozen_files import load_frozen


def main(output: str) -> int:
    with exit_on_user_error():
        task = Graph(load_frozen()).task(output)
    # The stage's module is imported this late because some stages do not need PyTorch.
    return attempt(task, lambda: resolve_name(f"shapebias.jobs.stages.{task.function}")(task))


if __name__ == "__main__":
    let_waiting_threads_sleep()
    if (code := main(sys.argv[1])) == START_AGAIN:
        os.execv(sys.executable, sys.orig_argv)
    sys.exit(code)
