"""Finding identical and near-identical images without comparing all pairs.

Each image gets a 64-bit hash of its coarse structure. Sorted by the hash with its bits shuffled,
alike images end up close together in at least one of a few shuffles (Charikar, 2002). Only such
neighbours are compared, by their thumbnails.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.fft import dctn
from scipy.spatial import KDTree

SIDE = 16
SHUFFLES, WINDOW, MAX_BITS = 24, 6, 14
# Of 255, over the thumbnails. The second keeps two small objects on one background apart.
MAX_MEAN_DIFFERENCE, MAX_DIFFERENCE = 6, 48
ENOUGH = 8  # twins of one image; a still video would otherwise give all pairs
CHUNK = 10_000
# A turned copy must fit far better than the two do unturned, or round things would all be copies.
TURNED_ADVANTAGE = 5

Pairs = NDArray[np.int64]


def thumbnail(image: Image.Image) -> bytes:
    return image.resize((SIDE, SIDE), Image.Resampling.BOX).tobytes()


def even_thumbnail(image: Image.Image) -> bytes:
    """For `turned_copies`. On a small image, a box filter leans to one side."""
    return image.resize((SIDE, SIDE), Image.Resampling.BILINEAR).tobytes()


def near_identical(thumbnails: list[bytes]) -> Pairs:
    """Sorted pairs of positions. An image with many twins is paired with only some of them."""
    pixels = np.frombuffer(b"".join(thumbnails), np.uint8).reshape(len(thumbnails), -1)
    count = len(pixels)
    bits = np.concatenate(
        [_bits(pixels[start : start + CHUNK]) for start in range(0, count, CHUNK)]
    )
    known, degree = np.empty(0, np.int64), np.zeros(count, np.int64)
    for shuffle in range(SHUFFLES):
        keys = np.packbits(bits[:, np.random.RandomState(shuffle).permutation(64)], axis=1)
        hashes = np.ascontiguousarray(keys).view(">u8").ravel().astype(np.uint64)
        order = np.argsort(hashes, kind="stable")
        pairs = np.concatenate([np.c_[order[:-k], order[k:]] for k in range(1, WINDOW + 1)])
        pairs = pairs[np.bitwise_count(hashes[pairs[:, 0]] ^ hashes[pairs[:, 1]]) <= MAX_BITS]
        pairs = pairs[degree[pairs].min(axis=1) < ENOUGH]
        codes = np.setdiff1d(pairs.min(axis=1) * count + pairs.max(axis=1), known)
        chunks = np.split(codes, range(CHUNK, len(codes), CHUNK))
        new = np.concatenate([c[_alike(pixels[c // count], pixels[c % count])] for c in chunks])
        degree += np.bincount(np.r_[new // count, new % count], minlength=count)
        known = np.union1d(known, new)
    return np.c_[known // count, known % count]


def turned_copies(thumbnails: list[bytes]) -> Pairs:
    """Sorted pairs of which one is the other flipped, or turned by right angles."""
    pixels = np.frombuffer(b"".join(thumbnails), np.uint8).reshape(-1, SIDE, SIDE, 3)
    chunks = range(0, len(pixels), CHUNK)
    keys = np.concatenate([_same_when_turned(pixels[at : at + CHUNK]) for at in chunks])
    near = KDTree(keys).query(keys, 2 * ENOUGH, p=np.inf, distance_upper_bound=3)[1]
    first, place = np.nonzero((near < len(keys)) & (near != np.arange(len(keys))[:, None]))
    pairs = np.unique(np.sort(np.c_[first, near[first, place]]), axis=0)

    def fit(part: Pairs) -> NDArray[np.bool_]:
        one, other = pixels[part[:, 0]].astype(np.int16), pixels[part[:, 1]]
        plain, *turned = (np.abs(one - turn).mean(axis=(1, 2, 3)) for turn in _turns(other))
        best = np.min(turned, axis=0)
        return np.asarray((best <= MAX_MEAN_DIFFERENCE) & (plain > TURNED_ADVANTAGE * best + 2))

    parts = np.split(pairs, range(CHUNK, len(pairs), CHUNK))
    return np.concatenate([part[fit(part)] for part in parts])


def _turns(pictures: NDArray[Any]) -> list[NDArray[Any]]:
    """All eight, starting with the pictures as they are."""
    sides = (pictures, pictures[:, :, ::-1])
    return [np.rot90(side, quarters, (1, 2)) for side in sides for quarters in range(4)]


def _same_when_turned(pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
    coarse = pixels.reshape(-1, 4, SIDE // 4, 4, SIDE // 4, 3).mean(axis=(2, 4), dtype=np.float32)
    mean = np.mean(_turns(coarse), axis=0)
    return np.asarray(mean[:, [0, 0, 1], [0, 1, 1]].reshape(len(pixels), -1))


def _bits(pixels: NDArray[np.uint8]) -> NDArray[np.bool_]:
    grey = pixels.reshape(-1, SIDE, SIDE, 3).mean(axis=3)
    # Rounded, as a symmetric picture's zeros would otherwise get their signs from noise.
    coarse = dctn(grey, axes=(1, 2), norm="ortho")[:, :8, :8].reshape(-1, 64).round(3)
    return np.asarray(coarse > np.median(coarse, axis=1, keepdims=True))


def _alike(first: NDArray[np.uint8], second: NDArray[np.uint8]) -> NDArray[np.bool_]:
    gap = np.abs(first.astype(np.int16) - second)
    return np.asarray(
        (gap.mean(axis=1) <= MAX_MEAN_DIFFERENCE) & (gap.max(axis=1) <= MAX_DIFFERENCE)
    )
