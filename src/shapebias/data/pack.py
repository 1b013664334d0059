"""This module copies a dataset's images into a few large Arrow files, and writes a list of them.

The project calls this packing. Images are stored byte for byte, except for the scientific formats
that are converted to 8-bit RGB.
"""

import hashlib
import logging
from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path

from shapebias.common.errors import UserError, first_few
from shapebias.common.hashing import UNREADABLE
from shapebias.common.parallel import ordered_map
from shapebias.common.progress import track
from shapebias.data.index import Index, write_index
from shapebias.data.io.depth import rescaled
from shapebias.data.io.images import UnreadableImage, decode, pixel_digest
from shapebias.data.io.shards import write_shard
from shapebias.data.io.trees import ReadFile, Tree
from shapebias.data.layouts.labelled import Labelled
from shapebias.data.splits import near_identical
from shapebias.data.splits.kept_split import EarlierSplit
from shapebias.data.splits.partition import Sample
from shapebias.data.splits.stratified import check_classes
from shapebias.spec.specs import PLAIN, Conversion

IMAGES_PER_SHARD = 8192

log = logging.getLogger(__name__)


def pack(
    tree: Tree,
    found: Labelled,
    folder: Path,
    conversion: Conversion = PLAIN,
    earlier: EarlierSplit | None = None,
) -> dict[str, str]:
    """Store a dataset's images in a few large files in `folder`, with an index that lists them.

    Return the SHA-256 of each input file.
    """
    digests = dict.fromkeys(found.labels, UNREADABLE)
    listed = {sample.path: sample for sample in found.samples(digests)}
    rejected = dict(found.rejected)
    thumbnails: dict[Sample, tuple[bytes, bytes]] = {}

    def load(file: tuple[str, ReadFile]) -> tuple[str, bytes] | None:
        name, read = file
        try:
            data = read()
            digests[name] = hashlib.sha256(data).hexdigest()
            image = decode(data := rescaled(data, conversion))
        except UnreadableImage as error:
            rejected[name] = str(error)
            return None
        pixels = pixel_digest(image)
        sample = listed[name]._replace(
            sha256=digests[name], pixels=pixels, width=image.width, height=image.height
        )
        thumbnails[sample] = near_identical.thumbnail(image), near_identical.even_thumbnail(image)
        return sample.id, data

    loaded = track(ordered_map(load, tree.read(listed)), len(listed), "Packed")
    readable = filter(None, loaded)
    for start in range(0, len(listed), IMAGES_PER_SHARD):
        shard = folder / f"{start // IMAGES_PER_SHARD:05d}.arrow"
        write_shard(shard, islice(readable, IMAGES_PER_SHARD))
    samples = sorted(thumbnails)
    _check_enough_is_left(found, samples, rejected)
    similar = near_identical.near_identical([thumbnails[sample][0] for sample in samples]).tolist()
    turned = near_identical.turned_copies([thumbnails[sample][1] for sample in samples]).tolist()
    kept = earlier.of(samples) if earlier else {}
    index = Index(found.layout, samples, similar, found.orphans, found.skipped, turned, kept)
    write_index(folder, index, dict(sorted(rejected.items())))
    log.info(
        "%d images in %d classes, from %s; %d rejected",
        *(len(samples), len(index.classes), found.layout, len(rejected)),
    )
    return digests


def _check_enough_is_left(
    found: Labelled, samples: list[Sample], rejected: Mapping[str, str]
) -> None:
    """Raise a `UserError` if a class is too small to split once unreadable files are left out."""
    try:
        if lost := set(found.labels.values()) - {sample.label for sample in samples}:
            raise UserError(f"No image of the class {first_few(lost)} can be read.")
        check_classes(sample.label for sample in samples)
    except UserError as error:
        reasons = first_few(f"{name} ({reason})" for name, reason in rejected.items())
        raise UserError(f"{error} Rejected: {reasons}." if reasons else error) from None


def pack_target(files: Iterable[tuple[Sample, bytes]], folder: Path) -> None:
    """Store target images in `folder`, with an index that lists them in the order of their ids."""
    samples = []

    def measure(file: tuple[Sample, bytes]) -> tuple[str, bytes]:
        sample, data = file
        width, height = decode(data).size
        samples.append(sample._replace(width=width, height=height))
        return sample.id, data

    write_shard(folder / "00000.arrow", ordered_map(measure, files))
    write_index(folder, Index("target images", sorted(samples), [], {}, [], [], {}), {})
