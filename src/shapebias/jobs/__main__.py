"""Runs the job that makes the output file on the command line."""

import os
import sys

from shapebias.common import forkserver
from shapebias.common.parallel import collect_garbage_rarely, let_waiting_threads_sleep
from shapebias.jobs import START_AGAIN


def main(output: str, is_own_process: bool = False) -> int:
    return forkserver.call("shapebias.jobs.running:run_job", output, is_own_process)


if __name__ == "__main__":
    collect_garbage_rarely()
    let_waiting_threads_sleep()
    code = main(sys.argv[1], is_own_process=True)
    if code == START_AGAIN:
        os.execv(sys.executable, sys.orig_argv)
    sys.exit(code)
