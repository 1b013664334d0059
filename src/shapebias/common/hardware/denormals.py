"""This module makes the CPU treat denormal floats (those under about 1e-38) as zero.

Some trained networks, such as `densenet121.ra_in1k`, have weights that small, and Intel processors
compute with them many times slower. The setting applies to one thread, and to the threads that this
thread starts afterwards.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch
from torch import Tensor

Network = Callable[[Tensor], object]


def flush_denormals() -> None:
    """Treat denormal floats as zero on the calling thread.

    Call this before the thread's first computation, so that PyTorch's worker threads inherit it.
    """
    torch.set_flush_denormal(True)


@contextmanager
def without_denormals(network: Network) -> Iterator[Network]:
    """Yield a wrapper that runs a network on a new thread, where denormal floats count as zero.

    The floating-point settings of the caller's own threads stay unchanged.
    """

    def run(images: Tensor) -> object:
        with torch.no_grad():
            return network(images)

    with ThreadPoolExecutor(1, initializer=flush_denormals) as pool:
        yield lambda images: pool.submit(run, images).result()
