"""Writing files so that a crash or a full disk never leaves half of one."""

import json
import logging
import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from shapebias.common.errors import UserError

WRITTEN: ContextVar[list[Path]] = ContextVar("written")
REMINDER_SECONDS = 600

log = logging.getLogger(__name__)


@contextmanager
def atomic(path: Path, keep_old_as: Path | None = None, public: bool = False) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` if the block succeeds.

    Most files derive from users' images, so only a `public` one is open beyond the folder's group.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        temporary.touch(0o666 if public else 0o660)
        if not public:
            keep_to_group(temporary, path.parent.stat().st_gid)
        yield temporary
        # Network file systems report a full disk only when the data is flushed.
        with temporary.open("rb") as file:
            os.fsync(file.fileno())
        if keep_old_as and path.exists():
            path.replace(keep_old_as)
        temporary.replace(path)
        WRITTEN.get([]).append(path)
    finally:
        temporary.unlink(missing_ok=True)


def keep_to_group(path: Path, group: int, shared: int = 0) -> None:
    """Restrict a path to its owner and one Unix group, which gains the permissions `shared`."""
    status = path.stat()
    mode = stat.S_IMODE(status.st_mode) & ~0o007 | shared
    if status.st_gid != group:
        try:
            os.chown(path, -1, group)
        except OSError:  # We are not in that group, and our own may include every user.
            mode &= ~0o070
    if mode != stat.S_IMODE(status.st_mode):
        with suppress(PermissionError):  # Some file systems have no modes.
            path.chmod(mode)


@contextmanager
def recording_writes() -> Iterator[list[Path]]:
    """Yield a list that collects the paths that `atomic` writes in the block."""
    token = WRITTEN.set([])
    try:
        yield WRITTEN.get()
    finally:
        WRITTEN.reset(token)


def remove_partial_files(folder: Path) -> None:
    """Delete the temporary files of killed processes. The caller must hold the folder's lock."""
    for path in folder.glob(".*.partial"):
        path.unlink()


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold a file lock, which must serve only to avoid duplicate work.

    Without `flock`, two machines may hold it at once, or it may outlive its process.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    lock, timeout = FileLock(path, mode=0o660), 0
    while not lock.is_locked:
        try:
            lock.acquire(timeout=timeout, poll_interval=1)
        except Timeout:
            log.info("Waiting for another job that holds %s. If none runs, delete that file.", path)
            timeout = REMINDER_SECONDS
    try:
        with suppress(OSError):  # The lock file may belong to another user.
            os.chown(path, -1, path.parent.stat().st_gid)
        yield
    finally:
        lock.release()


def write_bytes(path: Path, data: bytes, public: bool = False) -> None:
    with atomic(path, public=public) as temporary:
        temporary.write_bytes(data)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: Path, value: object, indent: int | None = 2) -> None:
    write_text(path, json.dumps(value, indent=indent, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is damaged ({error}). Delete it and run again.") from error


def check_format(path: Path, found: object, known: int) -> None:
    if str(found) != str(known):
        raise UserError(
            f"{path} has format {found}, and this shapebias reads format {known}. "
            "If a newer release wrote it, upgrade."
        )
