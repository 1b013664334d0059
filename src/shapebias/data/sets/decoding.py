"""Decode each file of a set once, for its hash, its size and its thumbnail."""

import contextlib
import hashlib
import io
import json
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image

from shapebias.common.errors import UserError
from shapebias.common.hashing import UNREADABLE
from shapebias.common.parallel import ordered_map
from shapebias.common.progress import track
from shapebias.data.io.depth import is_jpeg
from shapebias.data.io.images import UnreadableImage, decode
from shapebias.data.io.shards import read_shard, write_shard
from shapebias.data.io.trees import ReadFile
from shapebias.data.splits.duplicates import DECODED_SIDE, THUMBNAIL_BYTES, Thumbnails, thumbnail

Read = Callable[[Collection[str]], Iterator[tuple[str, ReadFile]]]


class Decoded(NamedTuple):
    sha256: str
    width: int = 0
    height: int = 0
    problem: str = ""  # Why the file is unusable, if it is.


def decode_all(
    keys: Mapping[str, str], read: Read, convert: Callable[[bytes], bytes], memo: Path | None
) -> tuple[dict[str, Decoded], Thumbnails]:
    """Return the facts and the thumbnail of each file, in the order of `keys`.

    `keys` maps each file's name to a text that changes when the file does. Files that the Arrow
    file `memo` holds under that text are not read again.
    """
    rows = {name: row for row, name in enumerate(keys)}
    found, thumbnails = {}, np.zeros((len(keys), THUMBNAIL_BYTES), np.uint8)
    stored = {}
    with contextlib.suppress(UserError):  # A missing or damaged memo is made again.
        stored = dict(read_shard(memo, validate=True)) if memo else {}
    for name in (name for name in keys if keys[name] in stored):
        entries, number = stored[keys[name]]
        entry = entries[number].as_py()
        found[name] = Decoded(*json.loads(entry[THUMBNAIL_BYTES:]))
        thumbnails[rows[name]] = np.frombuffer(entry, np.uint8, THUMBNAIL_BYTES)

    def look_at(file: tuple[str, ReadFile]) -> tuple[str, Decoded]:
        name, sha256 = file[0], UNREADABLE
        try:
            data = file[1]()
            sha256, data = hashlib.sha256(data).hexdigest(), convert(data)
            image = decode(data, DECODED_SIDE)
        except UnreadableImage as error:
            return name, Decoded(sha256, problem=str(error))
        thumbnails[rows[name]] = thumbnail(image)
        return name, Decoded(sha256, *(_full_size(data) if is_jpeg(data) else image.size))

    if new := keys.keys() - found.keys():
        found |= track(ordered_map(look_at, read(new)), len(new), "Reading images")
    if new and memo:
        opened = (name for name in keys if found[name].sha256 != UNREADABLE)
        entries = (
            (keys[n], thumbnails[rows[n]].tobytes() + json.dumps(found[n]).encode()) for n in opened
        )
        with contextlib.suppress(OSError):  # A colleague's study may be read-only.
            write_shard(memo, entries)
    return found, thumbnails


def _full_size(jpeg: bytes) -> tuple[int, int]:
    """Return a JPEG's upright width and height, which decoding at a reduced size hides."""
    header = Image.open(io.BytesIO(jpeg))
    is_on_its_side = header.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
    return (header.height, header.width) if is_on_its_side else header.size
