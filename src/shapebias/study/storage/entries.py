"""Whether a cache entry is whole. Its files are read once, and again when their times change."""

import contextlib
import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from shapebias.common import cache
from shapebias.common.digests import Problem
from shapebias.common.errors import UserError, first_line
from shapebias.common.files import write_text
from shapebias.common.hashing import digest, file_digest
from shapebias.data.index import INDEX, read_index
from shapebias.data.io.trees import signature
from shapebias.spec.paths import STATE

# Runs of zero bytes that neither an image that we encoded, nor a network's weights, would hold.
HOLE_IN_IMAGE, HOLE_IN_WEIGHTS = bytes(256), bytes(2**14)


def problem_in(entry: Path) -> Problem | None:
    if (problem := cache.missing_in(entry, marker := cache.read_marker(entry))) or not marker:
        return problem
    with contextlib.suppress(OSError):
        if _memo(entry).read_text(errors="replace") == _state(entry, marker):
            return None
    if not (problem := cache.problem_in(entry) if "sha256" in marker else _in_old(entry, marker)):
        trust(entry)
    return problem


def trust(entry: Path) -> None:
    with contextlib.suppress(OSError):  # `status` may look at a colleague's study
        write_text(_memo(entry), _state(entry, cache.read_marker(entry) or {}))


def distrust(entry: Path) -> None:
    with contextlib.suppress(OSError):
        _memo(entry).unlink()


def _memo(entry: Path) -> Path:
    return STATE / "whole" / digest(str(entry.resolve()))[:16]


def _state(entry: Path, marker: dict[str, Any]) -> str:
    names = marker.get("files", ())
    return digest([signature(entry / name) for name in (cache.MARKER, *names)])


def _in_old(entry: Path, marker: dict[str, Any]) -> Problem | None:
    """Version 0.1 stored no digests, so look at what its files hold."""
    for name in sorted(marker["files"], key=lambda name: name != INDEX):
        try:
            if "/" not in name and not all(_looks_whole(entry / name, marker)):
                return Problem(entry / name, "is damaged: its content has changed")
        except (ValueError, UserError, OSError, KeyError) as error:
            return Problem(entry / name, f"is damaged: {first_line(error)}")
    return None


def _looks_whole(path: Path, marker: dict[str, Any]) -> Iterator[bool]:
    source = marker.get("spec", {}).get("source")
    if path.suffix == ".json":
        yield json.loads(path.read_bytes()) is not None
    elif path.suffix == ".arrow":
        from shapebias.data.io.shards import read_shard

        is_pack = path.with_name(INDEX).exists()
        known = {p.id: p.sha256 for p in read_index(path.parent).samples} if is_pack else {}
        for key, (images, row) in read_shard(path, validate=True):
            data = images[row].as_py()
            if is_pack:
                yield hashlib.sha256(data).hexdigest() == known[key]
            else:
                yield HOLE_IN_IMAGE not in data and "\0" not in key
    elif isinstance(source, str) and source.startswith("sha256:"):
        yield source == f"sha256:{file_digest(path)}"
    elif path.suffix == ".safetensors":
        yield HOLE_IN_WEIGHTS not in path.read_bytes()
