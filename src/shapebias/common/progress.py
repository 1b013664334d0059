"""Progress bars, which redraw rarely outside a terminal, to keep logs short."""

import os
import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")
QUIET = "SHAPEBIAS_QUIET"  # The driver sets this variable for local jobs, while it shows progress.


def is_quiet() -> bool:
    return QUIET in os.environ


def track(items: Iterable[T], total: int, what: str) -> Iterator[T]:
    if is_quiet():
        return iter(items)
    seconds = 1 if sys.stderr.isatty() else 20
    return iter(tqdm(items, what, total, leave=False, delay=2, mininterval=seconds, maxinterval=60))


def duration(seconds: float) -> str:
    """Return a time as people say it, such as "40 s", "3 min" or "1.5 h"."""
    if seconds < 180:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:,.1f} h"
