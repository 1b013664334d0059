"""Packing a dataset's files, byte for byte, into a few shards and an index."""

import hashlib
import logging
from collections.abc import Iterator
from pathlib import Path

from shapebias.data.images import UnreadableImage, decode, read_file
from shapebias.data.index import Index, Photo, write_index
from shapebias.data.layouts import Labelled
from shapebias.data.listing import without_wrapper
from shapebias.data.shards import write_shard
from shapebias.data.split import check_classes
from shapebias.errors import UserError, some
from shapebias.hashing import UNREADABLE
from shapebias.parallel import batched, ordered_map
from shapebias.progress import track

IMAGES_PER_SHARD = 8192

log = logging.getLogger(__name__)


def pack(root: Path, found: Labelled, folder: Path) -> dict[str, str]:
    """Write shards and index into `folder`. Return the digest of each file as it was read."""
    ids = dict(zip(found.labels, without_wrapper(list(found.labels)), strict=True))
    photos, rejected, digests = [], dict(found.rejected), dict.fromkeys(ids, UNREADABLE)

    def load(name: str) -> tuple[Photo, bytes] | None:
        try:
            data = read_file(root / name)
            digests[name] = hashlib.sha256(data).hexdigest()
            size = decode(data).size
        except UnreadableImage as error:
            rejected[name] = str(error)
            return None
        return Photo(ids[name], name, found.labels[name], *size, digests[name]), data

    def readable(names: list[str]) -> Iterator[tuple[str, bytes]]:
        for photo, data in filter(None, track(ordered_map(load, names), len(names), "Packed")):
            photos.append(photo)
            yield photo.id, data

    for number, names in enumerate(batched(sorted(ids), IMAGES_PER_SHARD)):
        write_shard(folder / f"{number:05d}.arrow", readable(names))
    index = Index(found.layout, photos, dict(sorted(rejected.items())))
    try:
        if lost := set(found.labels.values()) - set(index.classes):
            raise UserError(f"No image of the class {some(lost)} can be read.")
        check_classes(photo.label for photo in photos)
    except UserError as error:
        reasons = some(f"{name} ({reason})" for name, reason in rejected.items())
        raise UserError(
            f"{root}: {error}" + (f" Rejected: {reasons}." if reasons else "")
        ) from None
    write_index(folder, index)
    log.info(
        "%s: %d images in %d classes, %d rejected",
        *(found.layout.capitalize(), len(photos), len(index.classes), len(rejected)),
    )
    return digests
