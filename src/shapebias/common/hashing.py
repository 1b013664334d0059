"""This module derives hashes and random seeds from names and values.

A derived seed depends neither on the order of the work nor on a global random generator.
"""

import hashlib
import json
from collections.abc import Callable
from json.encoder import encode_basestring_ascii
from pathlib import Path

UNREADABLE = "unreadable"  # This stands in for the hash of a file that cannot be opened.
_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"))


def digest(*parts: object) -> str:
    """Return the SHA-256 of the arguments, encoded as JSON in a fixed format."""
    return hashlib.sha256(_CANONICAL.encode(parts).encode()).hexdigest()


def derive_seed(*parts: object) -> int:
    """Return a 60-bit random seed that depends only on the arguments."""
    return int(digest(*parts)[:15], 16)


def seeds_under(*parts: object) -> Callable[[str], int]:
    """Return a function that derives a random seed from `parts` and one further name.

    It equals `lambda name: derive_seed(*parts, name)`, but is faster for many names.
    """
    start, quoted = _CANONICAL.encode([*parts, 0]).removesuffix("0]"), encode_basestring_ascii

    def seed(name: str) -> int:
        text = f"{start}{quoted(name)}]"
        return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8]) >> 4

    return seed


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
