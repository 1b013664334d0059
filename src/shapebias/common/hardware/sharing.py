"""Sharing a machine's GPUs among jobs without a scheduler, by locks that end with their jobs."""

import fcntl
import logging
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Sequence
from itertools import takewhile
from typing import IO
from urllib.parse import quote

import platformdirs

OFFERED = "SHAPEBIAS_GPUS"  # The driver lists the GPUs for its jobs in this environment variable.
# This variable lists the architectures that this GPU computes correctly only in contiguous memory.
CONTIGUOUS = "SHAPEBIAS_CONTIGUOUS"

log = logging.getLogger(__name__)


def ask_nvidia_smi(fields: str) -> list[str]:
    """Return a line of CSV for each of the machine's GPUs."""
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
    result = subprocess.run(query, capture_output=True, text=True, errors="replace", timeout=120)
    return [] if result.returncode else result.stdout.splitlines()


def visible_gpus() -> list[str]:
    """Return the user's GPUs, as `CUDA_VISIBLE_DEVICES` would name them."""
    if "CUDA_VISIBLE_DEVICES" not in os.environ:
        return [str(number) for number in range(len(ask_nvidia_smi("index")))]
    names = (name.strip() for name in os.environ["CUDA_VISIBLE_DEVICES"].split(","))
    # CUDA ignores the first invalid name, and all that follow it.
    valid = takewhile(lambda name: name.isdecimal() or name.startswith(("GPU-", "MIG-")), names)
    return list(dict.fromkeys(valid))


def offered_gpus() -> list[str]:
    return os.environ.get(OFFERED, "").split()


def claim(gpus: Sequence[str]) -> IO[bytes]:
    """Wait for a free GPU, and make it the only one that this process sees.

    The GPU stays claimed while the returned file is open. Call this before PyTorch uses CUDA.
    """
    # Each SLURM allocation numbers its own GPUs from 0.
    machine = f"{socket.gethostname()}-{os.environ.get('SLURM_JOB_ID', 'local')}"
    folder = platformdirs.user_cache_path("shapebias") / "gpus" / machine
    folder.mkdir(parents=True, exist_ok=True)
    files = {gpu: (folder / quote(gpu, safe="")).open("ab") for gpu in gpus}
    has_waited = False
    while True:
        # The GPU that has been idle longest goes first, which spreads the load and the heat.
        for gpu in sorted(files, key=lambda gpu: os.fstat(files[gpu].fileno()).st_mtime_ns):
            file = files[gpu]
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            os.utime(file.fileno())
            for other in files.keys() - {gpu}:
                files[other].close()
            os.environ["CUDA_VISIBLE_DEVICES"] = gpu
            log.info("Using GPU %s", gpu)
            return file
        if not has_waited:
            log.info("Waiting for a GPU, because your other jobs are using all of them.")
        has_waited = True
        time.sleep(1)
