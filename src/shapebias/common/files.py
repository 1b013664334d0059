"""Writing files so that a crash or a full disk never leaves one that looks finished."""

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
    """Yield a temporary name, which becomes `path` if the block ends without an error.

    Most of our files show users' images or derive from them. So unless it is `public`, the file is
    closed to everyone outside its folder's group.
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
    """Let nobody outside `group` use a path that we own. That group gains the bits `shared`."""
    status = path.stat()
    mode = stat.S_IMODE(status.st_mode) & ~0o007 | shared
    if status.st_gid != group:
        try:
            os.chown(path, -1, group)
        except OSError:  # We are not in that group, and our own may hold every user.
            mode &= ~0o070
    if mode != stat.S_IMODE(status.st_mode):
        with suppress(PermissionError):  # Some file systems have no modes.
            path.chmod(mode)


@contextmanager
def noting_writes() -> Iterator[list[Path]]:
    """The list fills with the files that the block writes."""
    token = WRITTEN.set([])
    try:
        yield WRITTEN.get()
    finally:
        WRITTEN.reset(token)


def remove_partial_files(folder: Path) -> None:
    """Clear what killed writers left. Only the holder of the folder's lock may."""
    for path in folder.glob(".*.partial"):
        path.unlink()


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Wait for a lock. It only saves work: without `flock` it may let two hosts in, or go stale."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock, patience = FileLock(path, mode=0o660), 0
    while not lock.is_locked:
        try:
            lock.acquire(timeout=patience, poll_interval=1)
        except Timeout:
            log.info("Waiting for another job that holds %s. If none runs, delete that file.", path)
            patience = REMINDER_SECONDS
    try:
        with suppress(OSError):  # It may be a colleague's file.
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
    """Refuse a stored file whose format this release does not know."""
    if str(found) != str(known):
        raise UserError(
            f"{path} has format {found}, and this shapebias reads format {known}. "
            "If a newer release wrote it, upgrade."
        )
