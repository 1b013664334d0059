"""This module checks that cache entries (one folder for each cached item) are intact.

An entry's files are hashed once, and again only when their sizes or times change.
"""

import contextlib
from pathlib import Path
from typing import Any

from shapebias.common import cache
from shapebias.common.digests import Problem
from shapebias.common.files import write_text
from shapebias.common.hashing import digest
from shapebias.data.io.trees import signature
from shapebias.spec.migrations import migrate_marker
from shapebias.spec.paths import STATE


def problem_in(entry: Path) -> Problem | None:
    """Return the first missing or damaged file in a cache entry, or None if the entry is intact."""
    if (problem := cache.missing_in(entry, marker := cache.read_marker(entry))) or not marker:
        return problem
    with contextlib.suppress(OSError):
        if _memo(entry).read_text(errors="replace") == _state(entry, marker):
            return None
    if not (problem := cache.changed_in(entry, migrate_marker(marker, entry))):
        trust(entry)
    return problem


def trust(entry: Path) -> None:
    """Record that a cache entry is intact, so that it is not hashed again until it changes."""
    with contextlib.suppress(OSError):  # A colleague's study may be read-only.
        write_text(_memo(entry), _state(entry, cache.read_marker(entry) or {}))


def distrust(entry: Path) -> None:
    """Forget that a cache entry was intact, so that the next check hashes its files again."""
    with contextlib.suppress(OSError):
        _memo(entry).unlink()


def _memo(entry: Path) -> Path:
    return STATE / "whole" / digest(str(entry.resolve()))[:16]


def _state(entry: Path, marker: dict[str, Any]) -> str:
    """Return a digest of the sizes and times of a cache entry's files."""
    names = marker.get("files", ())
    return digest([signature(entry / name) for name in (cache.MARKER, *names)])
