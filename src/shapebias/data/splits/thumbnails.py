"""This module makes the thumbnails by which images are compared in the search for duplicates."""

from collections.abc import Callable, Iterable, Iterator, Sequence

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


def readable(samples: Sequence[Sample], thumbnail_of: Callable[[Sample], bytes | None]) -> Images:
    """Return the images whose files could be read, together with their thumbnails."""
    kept = list(filter(thumbnail_of, samples))
    return Images(kept, stacked(filter(None, map(thumbnail_of, kept))))
