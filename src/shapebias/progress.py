"""Progress as plain log lines, which read well both in a terminal and in a job's log."""

import logging
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")
INTERVAL = 20  # seconds

log = logging.getLogger(__name__)


def track(items: Iterable[T], total: int, what: str) -> Iterator[T]:
    last = time.monotonic()
    for count, item in enumerate(items, start=1):
        yield item
        if time.monotonic() - last > INTERVAL:
            last = time.monotonic()
            log.info("%s: %d of %d", what, count, total)
