"""This module decodes all training images once, into one flat array of pixels.

It does not use CUDA, so a process can decode the images and then fork runs that share them.
"""

from collections.abc import Iterator

import numpy as np
from PIL import Image

from shapebias.common.parallel import ordered_map
from shapebias.common.progress import track
from shapebias.data.io.images import decode
from shapebias.data.loading.batches import Subset
from shapebias.data.transforms.colour import THUMBNAIL_SIDE
from shapebias.spec.specs import AugmentationSpec

# The reduced copy's sides are at most this many times the network's input size, which is enough
# that even the smallest resized crop is not upsampled.
MAX_SCALE = 4
# Each image is kept in three copies: a thumbnail for colour jitter, a reduced one and a full-size
# one.
THUMBNAIL, SMALL, NATIVE = range(3)


class Layout:
    """A `Layout` records where each decoded training image lies in one flat array of pixels.

    Each image is stored at up to three sizes. A large image is kept at full size only if the
    augmentation crops or rotates it at its original resolution.
    """

    def __init__(self, subset: Subset, recipe: AugmentationSpec) -> None:
        native = np.array([subset.shape(example) for example in subset.examples])
        small = np.minimum(native, MAX_SCALE * subset.size)
        native = native if recipe.plain_crop or recipe.rotation else small
        self.subset = subset
        self.shapes = np.stack([np.full_like(small, THUMBNAIL_SIDE), small, native], axis=1)
        areas = self.shapes.prod(axis=2)
        self._is_small = (small == native).all(axis=1)
        areas[self._is_small, NATIVE] = 0
        self.starts = areas.cumsum().reshape(areas.shape) - areas
        self.starts[self._is_small, NATIVE] = self.starts[self._is_small, SMALL]
        self.pixels = int(areas.sum())

    @property
    def bytes(self) -> int:
        return 3 * self.pixels

    def decode(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Decode each image, and yield its slice of the flat pixel array and its pixels.

        The pixels have the shape (count, 3).
        """

        def load(row: int) -> tuple[slice, np.ndarray]:
            is_small, (thumbnail, small, _) = (self._is_small[row], self.shapes[row].tolist())
            data = self.subset.data(self.subset.examples[row])
            image = decode(data, at_least=max(small) if is_small else None)
            copies = [
                image.resize(thumbnail, Image.Resampling.NEAREST),
                image.resize(small, Image.Resampling.BILINEAR),
                *([] if is_small else [image]),
            ]
            pixels = np.concatenate([np.asarray(copy).reshape(-1, 3) for copy in copies])
            start = int(self.starts[row, THUMBNAIL])
            return slice(start, start + len(pixels)), pixels

        count = len(self.shapes)
        return track(ordered_map(load, range(count)), count, "Decoding")

    def on_host(self) -> np.ndarray:
        """Decode all images, and return the flat array of their pixels in CPU memory."""
        pixels = np.empty((self.pixels, 3), np.uint8)
        for span, part in self.decode():
            pixels[span] = part
        return pixels
