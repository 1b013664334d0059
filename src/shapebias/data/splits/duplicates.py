"""This module finds copies of an image that were resized, re-encoded, flipped or rotated.

Images are compared by their thumbnails. A nearest-neighbour search proposes a few candidates for
each image, so that not all pairs have to be compared.
"""

from collections.abc import Iterable
from hashlib import sha256
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.fft import dctn
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree

from shapebias.data.io.images import decode

COLOUR_SIDE, GREY_SIDE = 16, 32
COLOUR_BYTES = 3 * COLOUR_SIDE**2
THUMBNAIL_BYTES = COLOUR_BYTES + GREY_SIDE**2
# Two copies' colour thumbnails may differ by this much on average and at most, out of 255.
MAX_MEAN_DIFFERENCE, MAX_DIFFERENCE = 8, 64
# Two different line drawings on white pass that test too, so the fine detail must also agree. The
# difference in detail may be this share of the detail itself, plus an allowance for compression
# noise.
DETAIL_SHARE, NOISE = 0.45, 0.5
CANDIDATES, SEARCH_RADIUS = 12, 6.0
CHUNK = 2000

Thumbnails = NDArray[np.uint8]  # The array has one flattened row for each image.


class Pair(NamedTuple):
    """A `Pair` holds the positions of two images that are copies of each other."""

    first: int
    second: int
    is_turned: bool  # The two match only after a flip or a rotation by a multiple of 90 degrees.


def thumbnail(data: bytes) -> bytes:
    """Return two thumbnails of an image as raw bytes: one in colour, then a larger grey one."""
    image = decode(data, at_least=4 * GREY_SIDE)
    colour = image.resize((COLOUR_SIDE,) * 2, Image.Resampling.BILINEAR)
    grey = image.resize((GREY_SIDE,) * 2, Image.Resampling.BILINEAR).convert("L")
    return colour.tobytes() + grey.tobytes()


def stacked(thumbnails: Iterable[bytes]) -> Thumbnails:
    """Stack the raw bytes of thumbnails into an array with one row for each image."""
    rows = (np.frombuffer(small, np.uint8) for small in thumbnails)
    return np.fromiter(rows, np.dtype((np.uint8, THUMBNAIL_BYTES)))


def colours(thumbnails: Thumbnails) -> NDArray[np.float32]:
    """Return the colour thumbnails as a float array of shape (N, side, side, 3)."""
    pixels = thumbnails[:, :COLOUR_BYTES].astype(np.float32)
    return pixels.reshape(-1, COLOUR_SIDE, COLOUR_SIDE, 3)


def find_duplicates(thumbnails: Thumbnails) -> list[Pair]:
    """Find the images that are copies of each other, and return them as sorted pairs of indices.

    If an image has many copies, enough pairs are returned to link them all, but not every possible
    pair.
    """
    if len(thumbnails) < 2:
        return []
    # Equal thumbnails are searched only once, or they would fill each other's candidate lists.
    seen: dict[bytes, int] = {}
    firsts = [
        seen.setdefault(sha256(row.tobytes()).digest(), n) for n, row in enumerate(thumbnails)
    ]
    pairs = [Pair(first, n, False) for n, first in enumerate(firsts) if first != n]
    distinct = np.array(list(seen.values()))
    keys = np.concatenate([_search_keys(thumbnails[part]) for part in _chunks(distinct)])
    near = KDTree(keys).query(keys, CANDIDATES + 1, distance_upper_bound=SEARCH_RADIUS)[1]
    rows, ranks = np.nonzero((near < len(keys)) & (near != np.arange(len(keys))[:, None]))
    candidates = np.unique(np.sort(distinct[np.c_[rows, near[rows, ranks]]]), axis=0)
    for part in _chunks(candidates):
        matches = _matching_orientations(thumbnails[part[:, 0]], thumbnails[part[:, 1]])
        found = matches.any(axis=0)
        pairs += map(Pair, *part[found].T.tolist(), (~matches[0, found]).tolist())
    return sorted(pairs)


def _chunks(rows: NDArray[Any]) -> list[NDArray[Any]]:
    return np.split(rows, range(CHUNK, len(rows), CHUNK))


def _search_keys(thumbnails: Thumbnails) -> NDArray[np.float32]:
    """Return image features for finding duplicates, which no flip or 90-degree turn changes.

    The features are the mean colour, and the magnitudes of the lowest frequencies of the discrete
    cosine transform.
    """
    pixels = colours(thumbnails)
    spectrum = np.abs(dctn(pixels.mean(axis=3), axes=(1, 2), norm="ortho")[:, :5, :5]) / COLOUR_SIDE
    rows, columns = (axis[1:] for axis in np.triu_indices(5))
    magnitudes = spectrum[:, rows, columns] + spectrum[:, columns, rows]
    return np.c_[magnitudes, pixels.mean(axis=(1, 2)) / 3].astype(np.float32)


def orientations(images: NDArray[Any]) -> list[NDArray[Any]]:
    """Return the images in all eight flips and quarter rotations, starting with the original."""
    sides = (images, images[:, :, ::-1])
    return [np.rot90(side, quarters, (1, 2)) for side in sides for quarters in range(4)]


def _detail(thumbnails: Thumbnails) -> NDArray[np.float32]:
    """Return the fine detail of the grey thumbnails: each one minus its Gaussian blur."""
    grey = thumbnails[:, COLOUR_BYTES:].astype(np.float32).reshape(-1, GREY_SIDE, GREY_SIDE)
    return np.asarray(grey - gaussian_filter(grey, (0, 1.5, 1.5)))


def _matching_orientations(first: Thumbnails, second: Thumbnails) -> NDArray[np.bool_]:
    """Test whether each of N pairs of images matches in each of the 8 flips and 90-degree turns.

    The result is a boolean array of the shape (8, N).
    """
    colour, detail, other_detail = colours(first), _detail(first), _detail(second)
    allowed = DETAIL_SHARE * np.maximum(detail.std(axis=(1, 2)), other_detail.std(axis=(1, 2)))
    matches = []
    for other, its_detail in zip(
        orientations(colours(second)), orientations(other_detail), strict=True
    ):
        difference = np.abs(colour - other)
        matches.append(
            (difference.mean(axis=(1, 2, 3)) <= MAX_MEAN_DIFFERENCE)
            & (difference.max(axis=(1, 2, 3), initial=0) <= MAX_DIFFERENCE)
            & ((detail - its_detail).std(axis=(1, 2)) <= allowed + NOISE)
        )
    return np.array(matches)
