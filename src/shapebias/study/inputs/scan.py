"""This module identifies a user's files by hashing their content.

The main Snakemake process does this before any job starts.
"""

import contextlib
import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from shapebias import __version__
from shapebias.common.files import write_text
from shapebias.common.hashing import UNREADABLE, digest, file_digest
from shapebias.common.progress import track
from shapebias.data.io.images import UnreadableImage
from shapebias.data.io.opening import open_tree
from shapebias.data.io.survey import Survey, survey
from shapebias.data.io.trees import MAX_FILE_BYTES, Folder, Tree, signature
from shapebias.data.layouts.labelled import Labelled
from shapebias.spec.paths import STATE


def _read_memo(path: Path) -> dict[str, Any]:
    try:
        memo: dict[str, Any] = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
    return memo


def file_digests(root: Path, signatures: Mapping[str, list[int]]) -> dict[str, str]:
    """Return each file's SHA-256, which is cached while its size and times stay the same."""
    memo_file = STATE / "hashes" / f"{digest(str(root.resolve()))[:16]}.json"
    memo, digests, changed = _read_memo(memo_file), {}, False
    for name, current in track(signatures.items(), len(signatures), f"Scanning {root}"):
        try:
            if memo.get(name, [])[1:] != current:
                memo[name], changed = [file_digest(root / name), *current], True
            digests[name] = memo[name][0]
        except OSError:
            digests[name] = UNREADABLE
    if changed:
        write_text(memo_file, json.dumps(memo))
    return digests


def content_digests(tree: Tree, names: Sequence[str]) -> dict[str, str]:
    """Return the SHA-256 of each named file in a folder or archive.

    A file that jobs would refuse to read, such as an oversized one, is marked `UNREADABLE`.
    """
    digests = dict.fromkeys(names, UNREADABLE)
    if isinstance(tree, Folder):
        within_limit = {n: tree.signatures[n] for n in names if tree.sizes[n] <= MAX_FILE_BYTES}
        return digests | file_digests(tree.base, within_limit)
    for name, load in track(tree.read(names), len(names), f"Scanning {tree.root}"):
        with contextlib.suppress(UnreadableImage):
            digests[name] = hashlib.sha256(load()).hexdigest()
    return digests


def remembered(kind: str, key: str, find: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """Return the result that is cached on disk under a key, or call `find` and cache its result."""
    memo_file = STATE / kind / f"{key[:16]}.json"
    if not (result := _read_memo(memo_file)):
        result = find()
        write_text(memo_file, json.dumps(result))
    return result


def surveyed(tree: Tree, digests: Mapping[str, str], pages: Sequence[int] | None) -> Survey:
    """Return a survey of the images' pixel ranges, which is cached until the files change."""
    key = digest(digests, pages, __version__)
    return Survey(**remembered("pixels", key, lambda: survey(tree, digests, pages)._asdict()))


def examined(
    path: Path, options: object, tables: Iterable[Path], examine: Callable[[Tree], dict[str, Any]]
) -> dict[str, Any]:
    """Return the result of calling `examine` on the files at a path.

    The result is cached for archives and Parquet files, because reading them can take minutes.
    """
    folder = Folder(path)
    if not (folder.is_packed or folder.holds_parquet):
        return examine(open_tree(folder))
    key = digest(__version__, folder.signatures, options, [signature(table) for table in tables])
    return remembered("archives", key, lambda: examine(open_tree(folder)))


def dataset_identity(found: Labelled, digests: Mapping[str, str]) -> str:
    return digest(found.labels, sorted(found.rejected), found.groups, found.official, digests)


def paintings_identity(digests: Mapping[str, str]) -> str:
    return digest(digests)
