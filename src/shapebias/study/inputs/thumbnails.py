"""This module caches thumbnails, so that finding near-duplicates decodes each image only once."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from pathlib import Path

from shapebias.common.errors import UserError
from shapebias.common.hashing import digest
from shapebias.data.io.depth import Rescaled
from shapebias.data.io.shards import Shards, read_shard, write_shard
from shapebias.data.io.trees import ReadFile, Tree
from shapebias.data.splits.partition import Sample
from shapebias.data.splits.related import Images
from shapebias.data.splits.thumbnails import readable, thumbnails_of
from shapebias.spec.frozen import ImageSet
from shapebias.spec.paths import STATE
from shapebias.spec.specs import PLAIN, Conversion

VERSION = 1

Read = Callable[[Collection[str]], Iterator[tuple[str, ReadFile]]]


def of_files(tree: Tree, samples: Sequence[Sample], conversion: Conversion) -> Images:
    """Return the thumbnails of the readable images in a folder or archive.

    Each sample must have its `sha256` set, because that is its key in the cache.
    """
    file = _file(STATE, str(tree.root.resolve()), conversion)
    return _remembered(file, samples, Rescaled(tree, conversion).read)


def of_packed(
    dataset: ImageSet, samples: Sequence[Sample], entry: Path, folder: Path = Path()
) -> Images:
    """Return thumbnails of images from the cache's copy of a dataset.

    `entry` is the folder of that copy, and `folder` is the study's folder.
    """
    read = partial(_read_packed, samples, entry)
    origin = str((folder / dataset.path).resolve()) if dataset.path else dataset.source.id
    return _remembered(_file(folder / STATE, origin, dataset.source.conversion), samples, read)


def of_target(samples: Sequence[Sample], entry: Path, folder: Path) -> Images:
    """Return thumbnails of the target images that the study in `folder` has cached in `entry`."""
    read = partial(_read_packed, samples, entry)
    return _remembered(_file(folder / STATE, entry.name, PLAIN), samples, read)


def _read_packed(
    samples: Sequence[Sample], entry: Path, paths: Collection[str]
) -> Iterator[tuple[str, ReadFile]]:
    shards = Shards([entry])
    return ((p.path, partial(shards.__getitem__, p.id)) for p in samples if p.path in paths)


def _file(state: Path, origin: str, conversion: Conversion) -> Path:
    return state / "thumbnails" / f"{digest(VERSION, origin, conversion.digest)[:16]}.arrow"


def _remembered(file: Path, samples: Sequence[Sample], read: Read) -> Images:
    """Return the images' thumbnails from a cache file. Missing ones are made and added first."""
    stored = {}
    with contextlib.suppress(UserError):  # A missing or damaged cache file is simply rebuilt.
        stored = dict(read_shard(file, validate=True))
    new = {sample.path: sample.sha256 for sample in samples if sample.sha256 not in stored}
    # One large block goes back to the system when it is freed, and many small ones do not.
    block, places = bytearray(), {}
    for path, small in thumbnails_of(read(new), len(new)) if new else ():
        places[new[path]] = slice(len(block), len(block) + len(small))
        block += small

    def thumbnail(key: str) -> bytes:
        if key in places:
            return bytes(block[places[key]])
        rows, row = stored[key]
        return bytes(rows[row].as_py())

    if new:
        with contextlib.suppress(OSError):  # A colleague's study may be read-only.
            write_shard(file, ((key, thumbnail(key)) for key in (*stored, *places)))
    return readable(samples, lambda sample: thumbnail(sample.sha256))
