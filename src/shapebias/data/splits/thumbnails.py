"""This module makes the thumbnails by which images are compared in the search for duplicates."""

from collections.abc import Iterable, Iterator, Sequence

from shapebias.common.parallel import ordered_map
from shapebias.common.progress import track
from shapebias.data.io.images import UnreadableImage
from shapebias.data.io.trees import ReadFile
from shapebias.data.splits.duplicates import stacked, thumbnail
from shapebias.data.splits.partition import Sample
from shapebias.data.splits.related import Images


def thumbnails_of(files: Iterable[tuple[str, ReadFile]], count: int) -> Iterator[tuple[str, bytes]]:
    """Yield each file's name with its thumbnail, which is empty if the file cannot be read."""

    def make(file: tuple[str, ReadFile]) -> tuple[str, bytes]:
        try:
            return file[0], thumbnail(file[1]())
        except UnreadableImage:
            return file[0], b""

    return track(ordered_map(make, files), count, "Looking for duplicates")


def readable(samples: Sequence[Sample], thumbnails: dict[str, bytes]) -> Images:
    """Return the images whose files could be read, together with their thumbnails.

    The thumbnails are passed in as a mapping from each image's path.
    """
    kept = [sample for sample in samples if thumbnails.get(sample.path)]
    return Images(kept, stacked(thumbnails[sample.path] for sample in kept))
