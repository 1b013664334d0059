"""This module writes and checks cache entries, which are folders that hold the results of jobs.

An entry is named after the inputs that determine its content. A job writes into a temporary folder
(a draft) and then renames that folder, so an entry appears either complete or not at all. Each
entry has a marker file, `entry.json`, which lists the size and hash of every other file in it.
"""

import json
import os
import shutil
import socket
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from shapebias.common.digests import MISSING, Digests, Problem, digests_of, problems_in
from shapebias.common.errors import UserError
from shapebias.common.files import check_format, keep_to_group, locked, write_json
from shapebias.common.hashing import digest

ENTRY_FORMAT = 1
MARKER = "entry.json"
# If a job stops early, the next attempt inherits this subfolder of its draft.
UNFINISHED = "unfinished"
# A draft loses its `CLAIM` file if another job takes it over. `GIVEN_UP` replaces the owner in the
# name of a draft whose job has failed.
CLAIM, GIVEN_UP = ".claim", "left"
ABANDONED_SECONDS = 900  # Another host's draft is abandoned after this long without a write.

Make = Callable[[Path], Digests | None]


def read_marker(entry: Path) -> dict[str, Any] | None:
    """Return the list of a cached result's files (`entry.json`), or None if missing or damaged."""
    try:
        marker: dict[str, Any] = json.loads((entry / MARKER).read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    check_format(entry / MARKER, marker.get("format"), ENTRY_FORMAT)
    return marker


def missing_in(entry: Path, marker: dict[str, Any] | None) -> Problem | None:
    """Return the first file of a cached result that is missing or has the wrong size, or None.

    This check is quick, because it reads no contents. It is needed because clusters delete old
    files from their temporary storage one file at a time.
    """
    if marker is None:
        return Problem(entry / MARKER, "is damaged" if (entry / MARKER).exists() else MISSING)
    for name, size in marker["files"].items():
        try:
            if (entry / name).stat().st_size != size:
                return Problem(entry / name, "is damaged: its size has changed")
        except FileNotFoundError:
            return Problem(entry / name, MISSING)
    return None


def problem_in(entry: Path) -> Problem | None:
    """Compare the files of a cached result with their stored hashes, and return any problem."""
    if (problem := missing_in(entry, marker := read_marker(entry))) or not marker:
        return problem
    return changed_in(entry, marker)


def changed_in(entry: Path, marker: dict[str, Any]) -> Problem | None:
    """Return the first file of a cached result that does not match its stored hash, or None."""
    digests = {name: [0, sha256] for name, sha256 in marker["sha256"].items()}
    return next(problems_in(entry, digests), None)


def fill(
    entry: Path,
    about: dict[str, Any],
    make: Make,
    find_problem: Callable[[Path], Problem | None] = problem_in,
) -> bool:
    """Create a folder of cached results unless it is intact, and return whether this call did.

    `make` writes the files into a temporary folder. That folder is empty, except for what an
    earlier attempt left in the subfolder `UNFINISHED`. Each job has its own temporary folder and
    renames it when done, so two jobs cannot mix their files even if both got the lock. If `make`
    has already computed the hashes of its files, it may return them, so that the files are not read
    again.
    """
    if not find_problem(entry):
        return False
    with _for_the_group(entry), locked(entry.with_name(f".{entry.name}.lock")):
        if not find_problem(entry):
            return False
        draft = _draft_name(entry, _this_process())
        draft.mkdir()
        try:
            (draft / CLAIM).touch()
            _take_over_abandoned(entry, draft)
            digests = make(draft)
            # `_discard` renames before it deletes, so no job can inherit a half-deleted folder.
            with suppress(FileNotFoundError):
                _discard(draft / UNFINISHED, entry)
            _write_marker(draft, about, digests or _digests_in(draft))
            return _publish(draft, entry, find_problem)
        finally:
            if (draft / UNFINISHED).exists():
                draft.rename(_draft_name(entry, GIVEN_UP))
            shutil.rmtree(draft, ignore_errors=True)


def _digests_in(folder: Path) -> Digests:
    files = sorted(path for path in folder.rglob("*") if path.is_file() and path.name != CLAIM)
    return digests_of(folder, (path.relative_to(folder).as_posix() for path in files))


def _write_marker(draft: Path, about: dict[str, Any], digests: Digests) -> None:
    sizes, sha256 = ({name: pair[part] for name, pair in digests.items()} for part in (0, 1))
    write_json(draft / MARKER, {"format": ENTRY_FORMAT, **about, "files": sizes, "sha256": sha256})


def _publish(draft: Path, entry: Path, find_problem: Callable[[Path], Problem | None]) -> bool:
    """Move a job's finished temporary folder to its final path in the cache.

    Return False if another job finished the same result first.
    """
    try:
        (draft / CLAIM).unlink()
    except FileNotFoundError:  # Another job discarded this draft, so it lacks its earlier files.
        if find_problem(entry):
            raise UserError(f"Another job took over {entry}. Run the same command again.") from None
        return False
    _share(draft)
    try:
        draft.rename(entry)  # This fails if the entry already exists.
    except OSError:
        if not find_problem(entry):
            return False
        _discard(entry, entry)
        draft.rename(entry)
    return True


def _this_process() -> str:
    return f"{digest(socket.gethostname())[:8]}-{os.getpid()}"


def _draft_name(entry: Path, owner: str) -> Path:
    return entry.with_name(f".{entry.name}.{owner}-{uuid.uuid4().hex}.partial")


def _take_over_abandoned(entry: Path, draft: Path) -> None:
    """Clean up after stopped jobs that tried to compute the same cached result.

    First move the unfinished work from their temporary folders into `draft`, the temporary folder
    of the current job. Then delete their folders.
    """
    for other in entry.parent.glob(f".{entry.name}.*.partial"):
        with suppress(OSError):  # The draft's owner or a third job may have moved it already.
            if other != draft and _is_abandoned(other):
                with suppress(OSError):
                    (other / UNFINISHED).rename(draft / UNFINISHED)
                _discard(other, entry)


def _is_abandoned(draft: Path) -> bool:
    host, pid, *_ = (*draft.name.split(".")[-2].split("-"), "")
    if host == _this_process().partition("-")[0] and not psutil.pid_exists(int(pid)):
        return True
    touched = max(path.stat().st_mtime for path in (draft, *draft.rglob("*")))
    return host == GIVEN_UP or time.time() - touched > ABANDONED_SECONDS


def _discard(folder: Path, entry: Path) -> None:
    shutil.rmtree(folder.rename(_draft_name(entry, _this_process())), ignore_errors=True)


def _share(folder: Path) -> None:
    """Let the Unix group that owns the cache read and write a folder and everything in it."""
    group = folder.parent.stat().st_gid
    for path in (folder, *folder.rglob("*")):
        keep_to_group(path, group, 0o070 if path.is_dir() else 0o060)


def close_to_others(cache: Path, stages: Iterable[str]) -> None:
    """Make the cached results inaccessible to users outside the Unix group that owns the cache.

    The cache has one subfolder for each kind of job, named in `stages`. Only the subfolders that
    the current user owns are changed.
    """
    for folder in (cache / stage for stage in stages):
        with suppress(OSError):
            if folder.stat().st_uid == os.getuid():
                keep_to_group(folder, cache.stat().st_gid)


@contextmanager
def _for_the_group(entry: Path) -> Iterator[None]:
    """Create the parent folder of a cached result, and limit new files to their owner and group."""
    previous = os.umask(0o007)
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        close_to_others(entry.parents[1], [entry.parent.name])
        yield
    finally:
        os.umask(previous)


def entries(cache: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Yield each folder of results in the cache that has a readable `entry.json`, and that JSON."""
    for marker in sorted(cache.glob(f"*/[!.]*/{MARKER}")):
        if about := read_marker(marker.parent):
            yield marker.parent, about
