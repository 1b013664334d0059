"""This module records the size and SHA-256 of output files, and later checks them for damage."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from shapebias.common.hashing import file_digest

# This maps each file's relative path to its size in bytes and its SHA-256.
Digests = Mapping[str, Sequence[int | str]]
MISSING = "is missing"


class Problem(NamedTuple):
    """A `Problem` holds the path of a missing or damaged file, and says what is wrong with it."""

    path: Path
    what: str

    def __str__(self) -> str:
        return f"{os.path.normpath(self.path)} {self.what}"


def digests_of(folder: Path, names: Iterable[str]) -> Digests:
    """Return the size and SHA-256 of each named file in a folder."""
    return {name: [(folder / name).stat().st_size, file_digest(folder / name)] for name in names}


def problems_in(folder: Path, digests: Digests) -> Iterator[Problem]:
    """Yield a problem for each file that is missing or differs from its recorded size or hash."""
    for name, (size, sha256) in digests.items():
        try:
            file = (path := folder / name).stat()
        except FileNotFoundError:
            yield Problem(path, MISSING)
            continue
        if size and file.st_size != size:
            yield Problem(path, f"is damaged: it has {file.st_size:,} bytes instead of {size:,}")
        elif _digest(path.absolute(), file.st_ino, file.st_ctime_ns) != sha256:
            yield Problem(path, "is damaged: its content has changed")


@lru_cache(4096)
def _digest(path: Path, *_version: int) -> str:
    """Return a file's SHA-256. The hash is remembered until the file is changed or replaced."""
    return file_digest(path)


@cache
def warn_once(problem: Problem, consequence: str) -> None:
    """Print a warning about a missing or damaged file, at most once in each process."""
    print(f"warning: {problem}. {consequence}", file=sys.stderr)
