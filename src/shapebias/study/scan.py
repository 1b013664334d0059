"""Identifying users' files by their contents. Only the driver scans."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from tqdm import tqdm

from shapebias.data.layouts import Labelled
from shapebias.files import write_text
from shapebias.hashing import UNREADABLE, digest, file_digest
from shapebias.study.paths import STATE


def content_digests(root: Path, names: Sequence[str]) -> dict[str, str]:
    """Each file's SHA-256, remembered for as long as its size and times stay the same."""
    memo_file = STATE / "hashes" / f"{digest(str(root.resolve()))[:16]}.json"
    try:
        memo = json.loads(memo_file.read_bytes())
    except (FileNotFoundError, ValueError):
        memo = {}
    digests, changed = {}, False
    for name in tqdm(names, desc=f"Scanning {root}", unit="file", delay=2, mininterval=1):
        try:
            stat = (root / name).stat()
            signature = [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
            if memo.get(name, [])[1:] != signature:
                memo[name], changed = [file_digest(root / name), *signature], True
            digests[name] = memo[name][0]
        except OSError:
            digests[name] = UNREADABLE
    if changed:
        write_text(memo_file, json.dumps(memo))
    return digests


def dataset_identity(found: Labelled, digests: Mapping[str, str]) -> str:
    return digest(found.labels, found.rejected, digests)


def paintings_identity(digests: Mapping[str, str]) -> str:
    return digest(digests)
