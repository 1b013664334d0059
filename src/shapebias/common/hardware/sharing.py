"""This module shares a machine's GPUs among the jobs that run on it without a cluster's scheduler.

A job holds a lock on its GPU's file. The system releases that lock when the job ends in any way.
"""

import fcntl
import logging
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import IO
from urllib.parse import quote

import platformdirs

OFFERED = "SHAPEBIAS_GPUS"  # The driver lists the GPUs for its jobs in this environment variable.
# This variable lists the architectures that this GPU computes correctly only in contiguous memory.
CONTIGUOUS = "SHAPEBIAS_CONTIGUOUS"

log = logging.getLogger(__name__)


def visible_gpus() -> list[str]:
    """Return the GPUs that the user may use, as `CUDA_VISIBLE_DEVICES` would name them."""
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        names = (name.strip() for name in visible.split(","))
        # CUDA ignores the first invalid name, and all that follow it.
        valid = takewhile(lambda name: name.isdecimal() or name.startswith(("GPU-", "MIG-")), names)
        return list(dict.fromkeys(valid))
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=index", "--format=csv,noheader"]
    result = subprocess.run(query, capture_output=True, text=True, errors="replace", timeout=120)
    return [] if result.returncode else [str(n) for n, _ in enumerate(result.stdout.splitlines())]


def offered_gpus() -> list[str]:
    return os.environ.get(OFFERED, "").split()


def lock_folder() -> Path:
    """Return the folder of the GPUs' locks, which all studies of one user share."""
    return Path(platformdirs.user_cache_dir("shapebias"), "gpus")


def claim(gpus: Sequence[str]) -> IO[bytes]:
    """Wait for a free GPU, and make it the only one that this process sees.

    The GPU stays claimed while the returned file is open. Call this before PyTorch uses CUDA.
    """
    # Each SLURM allocation numbers its own GPUs from 0.
    folder = lock_folder() / f"{socket.gethostname()}-{os.environ.get('SLURM_JOB_ID', 'local')}"
    folder.mkdir(parents=True, exist_ok=True)
    files = {gpu: (folder / quote(gpu, safe="")).open("ab") for gpu in gpus}
    has_waited = False
    while True:
        # The GPU that has been idle longest goes first, which spreads the load and the heat.
        for gpu, file in sorted(
            files.items(), key=lambda item: os.fstat(item[1].fileno()).st_mtime_ns
        ):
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
