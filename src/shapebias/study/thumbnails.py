"""A study's store of thumbnails, so that each image is decoded only once to look for duplicates."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from pathlib import Path

from shapebias.common.errors import UserError
from shapebias.common.hashing import digest
from shapebias.data.depth import Rescaled
from shapebias.data.partition import Photo
from shapebias.data.related import Images
from shapebias.data.shards import Shards, read_shard, write_shard
from shapebias.data.thumbnails import readable, thumbnails_of
from shapebias.data.trees import Loader, Tree
from shapebias.spec.frozen import ImageSet
from shapebias.spec.paths import STATE

VERSION = 1

Read = Callable[[Collection[str]], Iterator[tuple[str, Loader]]]


def of_files(tree: Tree, photos: Sequence[Photo], white_level: int | None) -> Images:
    """Return the readable ones among a tree's images. Each needs its `sha256`."""
    file = _file(STATE, str(tree.root.resolve()), white_level)
    return _remembered(file, photos, Rescaled(tree, white_level).read)


def of_packed(
    dataset: ImageSet, photos: Sequence[Photo], entry: Path, folder: Path = Path()
) -> Images:
    """Return a packed dataset's images. `folder` is that of the study."""

    def read(paths: Collection[str]) -> Iterator[tuple[str, Loader]]:
        shards = Shards([entry])
        return ((p.path, partial(shards.__getitem__, p.id)) for p in photos if p.path in paths)

    origin = str((folder / dataset.path).resolve()) if dataset.path else dataset.source.id
    return _remembered(_file(folder / STATE, origin, dataset.source.white_level), photos, read)


def _file(state: Path, origin: str, white_level: int | None) -> Path:
    return state / "thumbnails" / f"{digest(VERSION, origin, white_level)[:16]}.arrow"


def _remembered(file: Path, photos: Sequence[Photo], read: Read) -> Images:
    known: dict[str, bytes] = {}
    with contextlib.suppress(UserError):  # A missing or damaged store is only made again.
        known = {key: rows[row].as_py() for key, (rows, row) in read_shard(file, validate=True)}
    if new := {photo.path: photo.sha256 for photo in photos if photo.sha256 not in known}:
        known |= {new[path]: small for path, small in thumbnails_of(read(new), len(new))}
        with contextlib.suppress(OSError):  # This may be a colleague's study.
            write_shard(file, known.items())
    return readable(photos, {photo.path: known[photo.sha256] for photo in photos})
