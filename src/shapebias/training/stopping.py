"""Turns a signal, such as SLURM's warning of a time limit, into a stop after the current step."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

from shapebias.common.errors import Interrupted

# The SLURM profile asks for URG shortly before the time limit. USR1 would kill Snakemake.
REASONS = {
    signal.SIGURG: "time limit: saved a checkpoint and stopped",
    signal.SIGTERM: "terminated: saved a checkpoint and stopped",
    signal.SIGINT: "interrupted: saved a checkpoint and stopped",
}


class StopRequest:
    reason: str | None = None

    def check(self) -> None:
        if self.reason:
            raise Interrupted(self.reason)


@contextmanager
def stop_on_signals() -> Iterator[StopRequest]:
    request = StopRequest()

    def note(number: int, _: object) -> None:
        request.reason = request.reason or REASONS[signal.Signals(number)]

    before = {number: signal.signal(number, note) for number in REASONS}
    try:
        yield request
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
