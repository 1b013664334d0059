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
    known: dict[str, bytes] = {}
    with contextlib.suppress(UserError):  # A missing or damaged cache file is simply rebuilt.
        known = {key: rows[row].as_py() for key, (rows, row) in read_shard(file, validate=True)}
    if new := {sample.path: sample.sha256 for sample in samples if sample.sha256 not in known}:
        known |= {new[path]: small for path, small in thumbnails_of(read(new), len(new))}
        with contextlib.suppress(OSError):  # A colleague's study may be read-only.
            write_shard(file, known.items())
    return readable(samples, {sample.path: known[sample.sha256] for sample in samples})
