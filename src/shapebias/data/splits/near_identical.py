"""This module finds identical and near-identical images without comparing all pairs.

Each image gets a 64-bit perceptual hash. The images are sorted by that hash under several random
permutations of its bits, and similar images end up close together in at least one of the orders
(Charikar, 2002). Only such neighbours are compared, by their thumbnails.
"""

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.fft import dctn
from scipy.spatial import KDTree

from shapebias.data.splits.duplicates import orientations

SIDE = 16
SHUFFLES, WINDOW, MAX_BITS = 24, 6, 14
# Thumbnails may differ by this much on average and at most, out of 255. The second limit tells
# apart two small objects on the same background.
MAX_MEAN_DIFFERENCE, MAX_DIFFERENCE = 6, 48
# An image needs no more matches than this. Without a limit, a video of a still scene would give all
# pairs.
MAX_MATCHES = 8
CHUNK = 10_000
# A rotated copy must match this many times better than it does without the rotation, or all images
# of round objects would count as copies.
ROTATED_ADVANTAGE = 5

Pairs = NDArray[np.int64]


def thumbnail(image: Image.Image) -> bytes:
    """Return the raw pixels of the small thumbnail by which near-duplicates are compared."""
    return image.resize((SIDE, SIDE), Image.Resampling.BOX).tobytes()


def even_thumbnail(image: Image.Image) -> bytes:
    """Return the raw pixels of a thumbnail for finding flipped and rotated copies.

    The image is shrunk by bilinear interpolation, because plain averaging (a box filter) shifts a
    small image slightly to one side.
    """
    return image.resize((SIDE, SIDE), Image.Resampling.BILINEAR).tobytes()


def near_identical(thumbnails: list[bytes]) -> Pairs:
    """Find the images whose thumbnails are nearly identical, and return sorted pairs of indices.

    An image with many near-duplicates is paired with only some of them.
    """
    pixels = np.frombuffer(b"".join(thumbnails), np.uint8).reshape(len(thumbnails), -1)
    count = len(pixels)
    bits = np.concatenate(
        [_hash_bits(pixels[start : start + CHUNK]) for start in range(0, count, CHUNK)]
    )
    known, degree = np.empty(0, np.int64), np.zeros(count, np.int64)
    for shuffle in range(SHUFFLES):
        keys = np.packbits(bits[:, np.random.RandomState(shuffle).permutation(64)], axis=1)
        hashes = np.ascontiguousarray(keys).view(">u8").ravel().astype(np.uint64)
        order = np.argsort(hashes, kind="stable")
        pairs = np.concatenate([np.c_[order[:-k], order[k:]] for k in range(1, WINDOW + 1)])
        pairs = pairs[np.bitwise_count(hashes[pairs[:, 0]] ^ hashes[pairs[:, 1]]) <= MAX_BITS]
        pairs = pairs[degree[pairs].min(axis=1) < MAX_MATCHES]
        codes = np.setdiff1d(pairs.min(axis=1) * count + pairs.max(axis=1), known)
        chunks = np.split(codes, range(CHUNK, len(codes), CHUNK))
        new = np.concatenate([c[_alike(pixels[c // count], pixels[c % count])] for c in chunks])
        degree += np.bincount(np.r_[new // count, new % count], minlength=count)
        known = np.union1d(known, new)
    return np.c_[known // count, known % count]


def turned_copies(thumbnails: list[bytes]) -> Pairs:
    """Find the images that match after a flip or 90-degree turn. Return sorted pairs of indices."""
    pixels = np.frombuffer(b"".join(thumbnails), np.uint8).reshape(-1, SIDE, SIDE, 3)
    chunks = range(0, len(pixels), CHUNK)
    keys = np.concatenate([_invariant_features(pixels[at : at + CHUNK]) for at in chunks])
    near = KDTree(keys).query(keys, 2 * MAX_MATCHES, p=np.inf, distance_upper_bound=3)[1]
    first, rank = np.nonzero((near < len(keys)) & (near != np.arange(len(keys))[:, None]))
    pairs = np.unique(np.sort(np.c_[first, near[first, rank]]), axis=0)

    def is_copy(part: Pairs) -> NDArray[np.bool_]:
        one, other = pixels[part[:, 0]].astype(np.int16), pixels[part[:, 1]]
        plain, *rotated = (np.abs(one - view).mean(axis=(1, 2, 3)) for view in orientations(other))
        best = np.min(rotated, axis=0)
        return np.asarray((best <= MAX_MEAN_DIFFERENCE) & (plain > ROTATED_ADVANTAGE * best + 2))

    parts = np.split(pairs, range(CHUNK, len(pairs), CHUNK))
    return np.concatenate([part[is_copy(part)] for part in parts])


def _invariant_features(pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Return each image's mean colour at its corners, edges and centre, which no flip changes."""
    coarse = pixels.reshape(-1, 4, SIDE // 4, 4, SIDE // 4, 3).mean(axis=(2, 4), dtype=np.float32)
    mean = np.mean(orientations(coarse), axis=0)
    return np.asarray(mean[:, [0, 0, 1], [0, 1, 1]].reshape(len(pixels), -1))


def _hash_bits(pixels: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Return a 64-bit hash of each thumbnail, which is similar for images that look alike.

    Each bit says whether one low frequency of the discrete cosine transform is above the median.
    """
    grey = pixels.reshape(-1, SIDE, SIDE, 3).mean(axis=3)
    # Without rounding, noise would decide the signs of a symmetric image's zero coefficients.
    coarse = dctn(grey, axes=(1, 2), norm="ortho")[:, :8, :8].reshape(-1, 64).round(3)
    return np.asarray(coarse > np.median(coarse, axis=1, keepdims=True))


def _alike(first: NDArray[np.uint8], second: NDArray[np.uint8]) -> NDArray[np.bool_]:
    gap = np.abs(first.astype(np.int16) - second)
    return np.asarray(
        (gap.mean(axis=1) <= MAX_MEAN_DIFFERENCE) & (gap.max(axis=1) <= MAX_DIFFERENCE)
    )
