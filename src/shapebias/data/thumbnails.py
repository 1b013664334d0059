"""Making the thumbnails by which images are compared, from files or from shards."""

from collections.abc import Iterable, Iterator, Sequence

from shapebias.common.parallel import ordered_map
from shapebias.common.progress import track
from shapebias.data.duplicates import stacked, thumbnail
from shapebias.data.images import UnreadableImage
from shapebias.data.partition import Photo
from shapebias.data.related import Images
from shapebias.data.trees import Loader


def thumbnails_of(files: Iterable[tuple[str, Loader]], count: int) -> Iterator[tuple[str, bytes]]:
    """Yield each file's name with its thumbnail, which is empty if the file cannot be read."""

    def make(file: tuple[str, Loader]) -> tuple[str, bytes]:
        try:
            return file[0], thumbnail(file[1]())
        except UnreadableImage:
            return file[0], b""

    return track(ordered_map(make, files), count, "Looking for duplicates")


def readable(photos: Sequence[Photo], thumbnails: dict[str, bytes]) -> Images:
    """Return the images that have a thumbnail, which `thumbnails` holds by path."""
    kept = [photo for photo in photos if thumbnails.get(photo.path)]
    return Images(kept, stacked(thumbnails[photo.path] for photo in kept))
