"""Copies of an image that were resized, re-encoded, flipped or rotated.

Images are compared by their thumbnails, each with a few candidates from a nearest-neighbour search.
"""

from collections.abc import Iterator
from functools import cache
from hashlib import sha256
from typing import Any, NamedTuple

import numpy as np
import scipy  # Its submodules are slow to import, and load on first use.
from numpy.typing import NDArray
from PIL import Image

COLOUR_SIDE, GREY_SIDE = 16, 32
DECODED_SIDE = 4 * GREY_SIDE  # A JPEG need not be decoded any larger than this.
COLOUR_BYTES = 3 * COLOUR_SIDE**2
THUMBNAIL_BYTES = COLOUR_BYTES + GREY_SIDE**2
# Two copies' colour thumbnails may differ by this much on average and at most, out of 255.
MAX_MEAN_DIFFERENCE, MAX_DIFFERENCE = 8, 64
# Two different line drawings on white pass that test too, so the fine detail must also agree. The
# difference in detail may be this share of the detail itself, plus an allowance for compression
# noise.
DETAIL_SHARE, NOISE = 0.45, 0.5
# Independent images that all look alike, such as nuclei on black, pass both tests. So the
# difference must also be under one of these shares of how much each image differs from unrelated
# ones: from its nearest neighbours, or from random images of its set.
OF_NEAREST, OF_RANDOM = 0.25, 0.13
CANDIDATES, SEARCH_RADIUS = 12, 6.0
CHUNK = 500

Thumbnails = NDArray[np.uint8]  # The array has one flattened row for each image.


class Pair(NamedTuple):
    """The positions of two images that are copies of each other."""

    first: int
    second: int
    is_turned: bool  # The two match only after a flip or a rotation by a multiple of 90 degrees.


def thumbnail(image: Image.Image) -> NDArray[np.uint8]:
    """Return two flattened thumbnails of an image: one in colour, then a larger grey one."""
    colour = image.resize((COLOUR_SIDE,) * 2, Image.Resampling.BILINEAR)
    grey = image.resize((GREY_SIDE,) * 2, Image.Resampling.BILINEAR).convert("L")
    return np.frombuffer(colour.tobytes() + grey.tobytes(), np.uint8)


def colours(thumbnails: Thumbnails) -> NDArray[np.float32]:
    pixels = thumbnails[:, :COLOUR_BYTES].astype(np.float32)
    return pixels.reshape(-1, COLOUR_SIDE, COLOUR_SIDE, 3)


def find_duplicates(
    thumbnails: Thumbnails, sets: NDArray[np.int64] | None = None, search: bool = True
) -> list[Pair]:
    """Return enough sorted pairs to link all copies. Without `search`, thumbnails must be equal.

    If `sets` numbers the set of each image, only pairs across two sets are returned.
    """
    # Equal thumbnails are searched only once, or they would fill each other's candidate lists.
    seen: dict[bytes, int] = {}
    keys = (sha256(row.tobytes()).digest() for row in thumbnails)
    firsts = [seen.setdefault(key, n) for n, key in enumerate(keys)]
    pairs = [Pair(first, n, False) for n, first in enumerate(firsts) if first != n]
    if search and len(seen) > 1:
        pairs += _search(thumbnails, np.array(list(seen.values())), sets)
    return sorted(pair for pair in pairs if sets is None or sets[pair[0]] != sets[pair[1]])


def _search(
    thumbnails: Thumbnails, rows: NDArray[np.int64], sets: NDArray[np.int64] | None
) -> Iterator[Pair]:
    keys = np.concatenate([_search_keys(thumbnails[part]) for part in _chunks(rows)])
    tree, owners = scipy.spatial.KDTree(keys), np.zeros_like(rows) if sets is None else sets[rows]
    near = tree.query(keys, CANDIDATES + 1, distance_upper_bound=SEARCH_RADIUS)[1]
    own, ranks = np.nonzero((near < len(keys)) & (near != np.arange(len(keys))[:, None]))
    candidates = np.unique(np.sort(np.c_[own, near[own, ranks]]), axis=0)
    if sets is not None:
        candidates = candidates[owners[candidates[:, 0]] != owners[candidates[:, 1]]]
    shuffled = np.random.RandomState(0).permutation(len(rows))

    @cache
    def at_random(owner: int) -> NDArray[np.int64]:
        return shuffled[owners[shuffled] == owner][:CANDIDATES]

    @cache
    def allowed(n: int) -> tuple[float, float]:
        """Return how much a copy may differ from this image: in detail, or in detail and colour."""
        if len(at_random(owners[n])) < CANDIDATES or len(rows) < 2 * CANDIDATES:
            return np.inf, np.inf  # Too few images show what unrelated ones look like.
        others = np.r_[tree.query(keys[n], CANDIDATES + 1)[1][1:], at_random(owners[n])]
        detail, colour, _ = _gaps(thumbnails[[rows[n]]], thumbnails[rows[others]])
        random, nearest = detail[:, CANDIDATES:], (detail + colour)[:, :CANDIDATES]
        return (
            OF_RANDOM * float(np.quantile(random.min(axis=0), 0.6)),
            OF_NEAREST * float(np.median(nearest.min(axis=0))),
        )

    for part in _chunks(candidates):
        detail, colour, matches = _gaps(*(thumbnails[rows[side]] for side in part.T))
        both = detail + colour
        for n in np.flatnonzero(matches.any(axis=0)):
            (first, second), own = part[n].tolist(), matches[:, n]
            in_detail, in_both = np.minimum(allowed(first), allowed(second))
            if detail[own, n].min() <= in_detail or both[own, n].min() <= in_both:
                yield Pair(int(rows[first]), int(rows[second]), not own[0])


def _chunks(rows: NDArray[Any]) -> list[NDArray[Any]]:
    return np.split(rows, range(CHUNK, len(rows), CHUNK))


def _search_keys(thumbnails: Thumbnails) -> NDArray[np.float32]:
    """Return the mean colour and the lowest DCT magnitudes, which no flip or turn changes."""
    pixels = colours(thumbnails)
    spectrum = scipy.fft.dctn(pixels.mean(axis=3), axes=(1, 2), norm="ortho")
    spectrum = np.abs(spectrum[:, :5, :5]) / COLOUR_SIDE
    rows, columns = (axis[1:] for axis in np.triu_indices(5))
    magnitudes = spectrum[:, rows, columns] + spectrum[:, columns, rows]
    return np.c_[magnitudes, pixels.mean(axis=(1, 2)) / 3].astype(np.float32)


def _orientations(images: NDArray[Any]) -> list[NDArray[Any]]:
    """Return the images in all eight flips and quarter rotations, starting with the original."""
    sides = (images, images[:, :, ::-1])
    return [np.rot90(side, quarters, (1, 2)) for side in sides for quarters in range(4)]


def _fine_detail(thumbnails: Thumbnails) -> NDArray[np.float32]:
    grey = thumbnails[:, COLOUR_BYTES:].astype(np.float32).reshape(-1, GREY_SIDE, GREY_SIDE)
    return np.asarray(grey - scipy.ndimage.gaussian_filter(grey, (0, 1.5, 1.5)))


def _gaps(first: Thumbnails, second: Thumbnails) -> tuple[NDArray[Any], ...]:
    """Return pairs' gaps in detail and in colour, and whether both are small, each as (8, N)."""
    colour, detail, other_detail = colours(first), _fine_detail(first), _fine_detail(second)
    in_detail = np.array([(detail - one).std(axis=(1, 2)) for one in _orientations(other_detail)])
    each = np.array([np.abs(colour - other) for other in _orientations(colours(second))])
    in_colour, largest = each.mean(axis=(2, 3, 4)), each.max(axis=(2, 3, 4), initial=0)
    allowed = DETAIL_SHARE * np.maximum(detail.std(axis=(1, 2)), other_detail.std(axis=(1, 2)))
    is_alike = (in_colour <= MAX_MEAN_DIFFERENCE) & (largest <= MAX_DIFFERENCE)
    return in_detail, in_colour, is_alike & (in_detail <= allowed + NOISE)
