"""Hash a user's weights files, and remember slow results in the study's folder."""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from shapebias.common import memos
from shapebias.common.hashing import UNREADABLE, digest, file_digest
from shapebias.common.progress import track
from shapebias.data.io.trees import Folder
from shapebias.spec.paths import STATE


def file_digests(root: Path, signatures: Mapping[str, list[int]]) -> dict[str, str]:
    """Return each file's SHA-256, which is cached while its size and times stay the same."""
    memo_file = STATE / "hashes" / f"{digest(str(root.resolve()))[:16]}.json"
    memo, digests, changed = memos.read_memo(memo_file), {}, False
    for name, current in track(signatures.items(), len(signatures), f"Scanning {root}"):
        try:
            if memo.get(name, [])[1:] != current:
                memo[name], changed = [file_digest(root / name), *current], True
            digests[name] = memo[name][0]
        except OSError:
            digests[name] = UNREADABLE
    if changed:
        memos.write_memo(memo_file, memo)
    return digests


def remembered(
    kind: str, key: str, find: Callable[[], dict[str, Any]], folders: Collection[Folder] = ()
) -> dict[str, Any]:
    """Cache the result of `find` under a key, unless a file in `folders` failed to be read."""
    path = STATE / kind / f"{key[:16]}.json"
    return memos.remembered(path, find, keep=lambda: not any(one.failed for one in folders))
