"""Packs a set into shards and an index: byte for byte, but scientific formats as 8-bit RGB."""

import hashlib
import logging
from itertools import islice
from pathlib import Path

from shapebias.common.errors import UserError
from shapebias.common.parallel import ordered_map
from shapebias.common.progress import track
from shapebias.data.index import Index, write_index
from shapebias.data.io.depth import rescaled
from shapebias.data.io.images import UnreadableImage
from shapebias.data.io.shards import write_shard
from shapebias.data.io.trees import ReadFile
from shapebias.data.sets.reading import Files

log = logging.getLogger(__name__)

IMAGES_PER_SHARD = 8192


def pack(files: Files, folder: Path) -> None:
    samples, found = {sample.path: sample for sample in files.images.samples}, files.images.found

    def load(file: tuple[str, ReadFile]) -> tuple[str, bytes]:
        sample, read = samples[file[0]], file[1]
        try:
            data = read()
            if hashlib.sha256(data).hexdigest() != sample.sha256:
                raise UnreadableImage("it has changed since the study started")
            return sample.id, rescaled(data, files.conversion)
        except UnreadableImage as error:
            raise UserError(f"{sample.path}: {error}. Run the same command again.") from error

    loaded = track(ordered_map(load, files.tree.read(samples)), len(samples), "Packed")
    for start in range(0, len(samples), IMAGES_PER_SHARD):
        shard = folder / f"{start // IMAGES_PER_SHARD:05d}.arrow"
        write_shard(shard, islice(loaded, IMAGES_PER_SHARD))
    index = Index(found.layout, files.images.samples, found.rejected, found.orphans, found.skipped)
    write_index(folder, index)
    classes = len({sample.label for sample in samples.values()})
    log.info("%d images in %d classes; %d rejected", len(samples), classes, len(found.rejected))
