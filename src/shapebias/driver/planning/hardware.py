"""The machine or cluster that will run a study, and how fast it computes."""

import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from shapebias.common.errors import counted
from shapebias.common.hardware.sharing import visible_gpus
from shapebias.common.parallel import usable_cores
from shapebias.spec.config.validation import read_study_file

CLUSTER_CORES = 8  # No job asks for more.


@dataclass(frozen=True)
class Hardware:
    cores: int
    gpus: int = 0
    is_cluster: bool = False  # On a cluster, `gpus` is the most jobs that may run at once.

    @classmethod
    def here(cls, cores: int | None = None, device: str = "auto") -> "Hardware":
        return cls(cores or usable_cores(), 0 if device == "cpu" else len(visible_gpus()))

    @classmethod
    def cluster(cls, jobs: int) -> "Hardware":
        return cls(CLUSTER_CORES * jobs, jobs, is_cluster=True)

    @classmethod
    def of(cls, profile: Path | None, cores: int | None, device: str) -> "Hardware":
        settings = read_study_file(profile / "config.yaml") if profile else {}
        if settings.get("executor", "local") == "local":
            limit = str(settings.get("cores"))
            return cls.here(cores or (int(limit) if limit.isdecimal() else None), device)
        jobs = str(settings.get("jobs"))
        return cls.cluster(int(jobs) if jobs.isdecimal() else 1000)

    def __str__(self) -> str:
        if self.is_cluster:
            return f"a cluster that runs up to {self.gpus} jobs at once, not counting the queue"
        gpus = counted(self.gpus, "GPU") if self.gpus else "no GPU"
        return f"this machine, with {counted(self.cores, 'core')} and {gpus}"


@cache
def core_speed() -> float:
    """Measure how many billion multiply-adds (GMAC) one core computes in a second."""
    matrix, times = np.ones((400, 400), np.float32), []
    with threadpool_limits(1):
        for _ in range(10):
            started = time.perf_counter()
            matrix @ matrix
            times.append(time.perf_counter() - started)
    return len(matrix) ** 3 / 1e9 / min(times)


def has_bfloat16() -> bool:
    """Return whether the processor has instructions for bfloat16, without which it is slow."""
    flags = Path("/proc/cpuinfo").read_text().split()
    return "avx512_bf16" in flags or "amx_bf16" in flags
