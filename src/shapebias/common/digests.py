"""The sizes and hashes of output files, by which damage is found."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from shapebias.common.hashing import file_digest

Digests = Mapping[str, Sequence[int | str]]  # Each relative path has a size and a SHA-256.
MISSING = "is missing"


class Problem(NamedTuple):
    path: Path
    what: str

    def __str__(self) -> str:
        return f"{os.path.normpath(self.path)} {self.what}"


def digests_of(folder: Path, names: Iterable[str]) -> Digests:
    return {name: [(folder / name).stat().st_size, file_digest(folder / name)] for name in names}


def problems_in(folder: Path, digests: Digests) -> Iterator[Problem]:
    for name, (size, sha256) in digests.items():
        path = folder / name
        try:
            file = path.stat()
        except FileNotFoundError:
            yield Problem(path, MISSING)
            continue
        if size and file.st_size != size:
            yield Problem(path, f"is damaged: it has {file.st_size:,} bytes instead of {size:,}")
        elif _digest(path.absolute(), file.st_ino, file.st_ctime_ns) != sha256:
            yield Problem(path, "is damaged: its content has changed")


@lru_cache(4096)
def _digest(path: Path, *_version: int) -> str:
    """Hash a file only once, until it is changed or replaced."""
    return file_digest(path)


@cache
def warn_once(problem: Problem, consequence: str) -> None:
    print(f"warning: {problem}. {consequence}", file=sys.stderr)
