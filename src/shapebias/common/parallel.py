"""This module runs work on a thread pool.

Threads give a speed-up because Pillow and PyTorch release Python's global interpreter lock.
"""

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
    """Return the number of threads that this job should use.

    Snakemake puts the job's allocated cores in OMP_NUM_THREADS. If that is not set, the count is
    the number of usable cores, up to 8.
    """
    return int(os.environ.get("OMP_NUM_THREADS") or min(usable_cores(), 8))


def let_waiting_threads_sleep() -> None:
    """Make PyTorch's idle OpenMP threads sleep, instead of using the CPU while they wait.

    Call this before torch is imported. Busy waiting is slow on a loaded machine, as docs/speed.md
    shows.
    """
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def collect_garbage_rarely() -> None:
    """Save the time of searching the libraries' and a study's objects, which all stay in use."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def ordered_map(
    function: Callable[[T], R], items: Iterable[T], prepare: Callable[[], None] | None = None
) -> Iterator[R]:
    """Apply a function to the items on a thread pool, and yield the results in order.

    Only a few results are held in memory at a time. Each worker thread first calls `prepare`.
    """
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


def one_ahead(items: Iterable[T]) -> Iterator[T]:
    """Yield the items unchanged, but always produce the next item before yielding the current one.

    A GPU can then compute the next item while the caller uses the current one.
    """
    held: deque[T] = deque()
    for item in items:
        held.append(item)
        if len(held) > 1:
            yield held.popleft()
    yield from held
