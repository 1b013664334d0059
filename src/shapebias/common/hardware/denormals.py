"""Treating denormal floats, those under about 1e-38, as zero.

Some trained networks, such as `densenet121.ra_in1k`, have weights that small, and Intel processors
compute with them many times slower.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch
from torch import Tensor

Network = Callable[[Tensor], object]


def flush_denormals() -> None:
    """Call this before a thread's first computation, so that the threads it starts inherit it."""
    torch.set_flush_denormal(True)


@contextmanager
def without_denormals(network: Network) -> Iterator[Network]:
    """Run a network on a new thread that flushes denormals, and leave the caller's as they are."""
    with ThreadPoolExecutor(1, initializer=flush_denormals) as pool:
        yield lambda images: pool.submit(torch.no_grad()(network), images).result()
