"""Checks of cache entries. Files are hashed once, and again if their sizes or times change."""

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
    marker = cache.read_marker(entry)
    problem = cache.missing_in(entry, marker)
    if problem or not marker:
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
    with contextlib.suppress(OSError):
        _memo(entry).unlink()


def _memo(entry: Path) -> Path:
    return STATE / "whole" / digest(str(entry.resolve()))[:16]


def _state(entry: Path, marker: dict[str, Any]) -> str:
    names = marker.get("files", ())
    return digest([signature(entry / name) for name in (cache.MARKER, *names)])
