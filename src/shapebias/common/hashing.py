"""Hashes and seeds from names and values, which depend on no order of work and no generator."""

import hashlib
import json
from collections.abc import Callable
from json.encoder import encode_basestring_ascii
from pathlib import Path

UNREADABLE = "unreadable"  # This stands in for the hash of a file that cannot be opened.
_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"))


def digest(*parts: object) -> str:
    return hashlib.sha256(_CANONICAL.encode(parts).encode()).hexdigest()


def derive_seed(*parts: object) -> int:
    return int(digest(*parts)[:15], 16)


def seeds_under(*parts: object) -> Callable[[str], int]:
    """Return a faster form of `lambda name: derive_seed(*parts, name)`."""
    start, quoted = _CANONICAL.encode([*parts, 0]).removesuffix("0]"), encode_basestring_ascii

    def seed(name: str) -> int:
        text = f"{start}{quoted(name)}]"
        return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8]) >> 4

    return seed


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
