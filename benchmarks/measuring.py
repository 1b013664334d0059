"""Measures the time and the peak memory of a command, with all the processes that it starts."""

import contextlib
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import psutil

SHAPEBIAS = [sys.executable, "-m", "shapebias"]
POLL_SECONDS = 0.2


class Measured(NamedTuple):
    seconds: float
    megabytes: int  # without memory-mapped files
    cpu_seconds: float  # user and system
    output: str


def use_cores(cores: int) -> None:
    """Give every later command so many threads, which sleep while they wait, and no GPU."""
    os.environ.update(
        OMP_NUM_THREADS=str(cores), OMP_WAIT_POLICY="PASSIVE", CUDA_VISIBLE_DEVICES=""
    )


def measure(
    command: list,
    folder: Path,
    fails: bool = False,
    watch: Callable[[float], None] = lambda _: None,
) -> Measured:
    """Run a command in a folder. Exit with its output if it fails, or succeeds although it `fails`.

    `watch` is called again and again with the CPU seconds so far.
    """
    started, cpu_before, peak = time.perf_counter(), _cpu_of_children(), 0
    with tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen(command, cwd=folder, stdout=log, stderr=subprocess.STDOUT)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                usage = [member.memory_info() for member in family]
                peak = max(peak, sum(memory.rss - memory.shared for memory in usage))
                watch(sum(sum(member.cpu_times()[:4]) for member in family))
                process.wait(POLL_SECONDS)
        seconds, cpu = time.perf_counter() - started, _cpu_of_children() - cpu_before
        log.seek(0)
        output = log.read()
    if bool(process.returncode) != fails:
        raise SystemExit(output)
    return Measured(round(seconds, 1), peak // 2**20, round(cpu, 1), output)


def _cpu_of_children() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
