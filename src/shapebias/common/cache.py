"""The cache's entries, each a folder with the result of one job.

A job writes a draft folder of its own and then renames it, so an entry appears whole or not at all,
even if two jobs got the lock. Its marker, `entry.json`, lists each file's size and hash.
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
    """Return an entry's marker, or None if it is missing or damaged."""
    try:
        marker: dict[str, Any] = json.loads((entry / MARKER).read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    check_format(entry / MARKER, marker.get("format"), ENTRY_FORMAT)
    return marker


def missing_in(entry: Path, marker: dict[str, Any] | None) -> Problem | None:
    """Check only the files' sizes. Clusters purge their scratch space one file at a time."""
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
    marker = read_marker(entry)
    return missing_in(entry, marker) or changed_in(entry, marker or {})


def changed_in(entry: Path, marker: dict[str, Any]) -> Problem | None:
    digests = {name: [0, sha256] for name, sha256 in marker["sha256"].items()}
    return next(problems_in(entry, digests), None)


def fill(
    entry: Path,
    about: dict[str, Any],
    make: Make,
    find_problem: Callable[[Path], Problem | None] = problem_in,
) -> bool:
    """Make an entry unless it is intact, and return whether this call did.

    `make` writes into the draft. It may return its files' digests, which spares reading them again.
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
            _write_marker(draft, about, digests)
            return _publish(draft, entry, find_problem)
        finally:
            if (draft / UNFINISHED).exists():
                draft.rename(_draft_name(entry, GIVEN_UP))
            shutil.rmtree(draft, ignore_errors=True)


def _write_marker(draft: Path, about: dict[str, Any], digests: Digests | None) -> None:
    if not digests:
        files = sorted(path for path in draft.rglob("*") if path.is_file() and path.name != CLAIM)
        digests = digests_of(draft, (path.relative_to(draft).as_posix() for path in files))
    sizes, sha256 = ({name: pair[part] for name, pair in digests.items()} for part in (0, 1))
    write_json(draft / MARKER, {"format": ENTRY_FORMAT, **about, "files": sizes, "sha256": sha256})


def _publish(draft: Path, entry: Path, find_problem: Callable[[Path], Problem | None]) -> bool:
    """Rename a draft to its entry, or return False if another job finished first."""
    try:
        (draft / CLAIM).unlink()
    except FileNotFoundError:  # Another job discarded this draft, so it lacks its earlier files.
        if find_problem(entry):
            raise UserError(f"Another job took over {entry}. Run the same command again.") from None
        return False
    group = draft.parent.stat().st_gid
    for path in (draft, *draft.rglob("*")):
        keep_to_group(path, group, 0o070 if path.is_dir() else 0o060)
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
    """Inherit the unfinished work of stopped jobs, and delete their drafts."""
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


def close_to_others(cache: Path, stages: Iterable[str]) -> None:
    """Restrict this user's folders of these stages to the Unix group that owns the cache."""
    for folder in (cache / stage for stage in stages):
        with suppress(OSError):
            if folder.stat().st_uid == os.getuid():
                keep_to_group(folder, cache.stat().st_gid)


@contextmanager
def _for_the_group(entry: Path) -> Iterator[None]:
    """Create an entry's parent folder, and restrict new files to their owner and group."""
    previous = os.umask(0o007)
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        close_to_others(entry.parents[1], [entry.parent.name])
        yield
    finally:
        os.umask(previous)


def entries(cache: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Yield each entry that has a readable marker, and that marker."""
    for marker in sorted(cache.glob(f"*/[!.]*/{MARKER}")):
        if about := read_marker(marker.parent):
            yield marker.parent, about
