"""Work on a pool of threads, which pays because Pillow and PyTorch release the GIL."""

import atexit
import gc
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def thread_count() -> int:
    """Return the cores that Snakemake gave this job, or else the usable ones, up to 8."""
    return int(os.environ.get("OMP_NUM_THREADS") or min(usable_cores(), 8))


def let_waiting_threads_sleep() -> None:
    """Before torch is imported, turn off OpenMP's busy waiting, which slows a loaded machine."""
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def collect_garbage_rarely() -> None:
    """Save the time of searching the libraries' and a study's objects, which all stay in use."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def ordered_map(
    function: Callable[[T], R], items: Iterable[T], prepare: Callable[[], None] | None = None
) -> Iterator[R]:
    """Map on threads that first call `prepare`, and hold only a few results in memory."""
    threads = thread_count()
    pool = ThreadPoolExecutor(threads, initializer=prepare)
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch
