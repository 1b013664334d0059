"""Hash a user's weights files, and remember slow results in the study's folder."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from shapebias.common import memos
from shapebias.common.hashing import UNREADABLE, digest, file_digest
from shapebias.data.io.trees import Folder, signature
from shapebias.spec.paths import STATE


def sha256_of(file: Path) -> str:
    """Hash a file, unless its size and times are as they were the last time."""
    memo = STATE / "hashes" / f"{digest(str(file.resolve()), signature(file))[:16]}.json"
    if not (known := memos.read_memo(memo)):
        try:
            known = {"sha256": file_digest(file)}
        except OSError:
            return UNREADABLE
        memos.write_memo(memo, known)
    return str(known["sha256"])


def remembered(
    kind: str, key: str, find: Callable[[], dict[str, Any]], folders: Collection[Folder] = ()
) -> dict[str, Any]:
    """Cache the result of `find` under a key, unless a file in `folders` failed to be read."""
    path = STATE / kind / f"{key[:16]}.json"
    return memos.remembered(path, find, keep=lambda: not any(one.failed for one in folders))
