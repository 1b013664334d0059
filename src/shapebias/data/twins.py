"""Finding identical and near-identical images without comparing all pairs.

Each image gets a 64-bit hash of its coarse structure. Sorted by the hash with its bits shuffled,
alike images end up close together in at least one of a few shuffles (Charikar, 2002). Only such
neighbours are compared, by their thumbnails.
"""

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.fft import dctn

SIDE = 16
SHUFFLES, WINDOW, MAX_BITS = 24, 6, 14
# Of 255, over the thumbnails. The second keeps two small objects on one background apart.
MAX_MEAN_DIFFERENCE, MAX_DIFFERENCE = 6, 48
ENOUGH = 8  # twins of one image; a still video would otherwise give all pairs
CHUNK = 10_000

Pairs = NDArray[np.int64]


def thumbnail(image: Image.Image) -> bytes:
    return image.resize((SIDE, SIDE), Image.Resampling.BOX).tobytes()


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
