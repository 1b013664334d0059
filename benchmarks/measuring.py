"""This module measures the time and peak memory of a command."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

SHAPEBIAS = [sys.executable, "-m", "shapebias"]


class Measured(NamedTuple):
    seconds: float
    megabytes: int  # the peak of the process and its children, without memory-mapped files
    output: str


def measure(command: list[str], folder: Path, fails: bool = False) -> Measured:
    """Run a command in a folder, and return its time, peak memory and output.

    Exit with the command's output if it fails, or if it succeeds although `fails` is true.
    """
    started, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen(command, cwd=folder, stdout=log, stderr=subprocess.STDOUT)
        while process.poll() is None:
            try:
                usage = [p.memory_info() for p in (process, *process.children(recursive=True))]
                peak = max(peak, sum(memory.rss - memory.shared for memory in usage))
            except psutil.Error:
                continue
            time.sleep(0.05)
        seconds = time.perf_counter() - started
        log.seek(0)
        output = log.read()
    if bool(process.returncode) != fails:
        raise SystemExit(output)
    return Measured(round(seconds, 1), peak // 2**20, output)
