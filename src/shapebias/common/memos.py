"""Slow results, kept on disk under a key that changes when their inputs do."""

import contextlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from shapebias.common.files import write_text


def read_memo(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (FileNotFoundError, ValueError):
        return {}


def write_memo(path: Path, value: dict[str, Any]) -> None:
    with contextlib.suppress(OSError):  # A colleague's study may be read-only.
        write_text(path, json.dumps(value))


def remembered(
    path: Path | None, find: Callable[[], dict[str, Any]], keep: Callable[[], bool] = lambda: True
) -> dict[str, Any]:
    """Return what a file remembers, or call `find`, and write its result if `keep` then agrees."""
    result = read_memo(path) if path else {}
    if not result:
        result = find()
        if path and keep():
            write_memo(path, result)
    return result
