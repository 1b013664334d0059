"""Taking denormal floats for zero.

Some trained networks, such as `densenet121.ra_in1k`, have weights under 1e-38. Intel processors
compute with those many times slower. The setting belongs to one thread, and the threads that it
starts afterwards inherit it.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch
from torch import Tensor

Network = Callable[[Tensor], object]


def flush_denormals() -> None:
    """Call it before this thread's first computation, which starts PyTorch's own threads."""
    torch.set_flush_denormal(True)


@contextmanager
def without_denormals(network: Network) -> Iterator[Network]:
    """Yield the network as it runs on a new thread, so that the caller's threads stay unchanged."""

    def run(images: Tensor) -> object:
        with torch.no_grad():
            return network(images)

    with ThreadPoolExecutor(1, initializer=flush_denormals) as pool:
        yield lambda images: pool.submit(run, images).result()
