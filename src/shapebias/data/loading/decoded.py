"""All training images, decoded once into one flat array. It needs no CUDA, so forks share it."""

from collections.abc import Iterator

import numpy as np
from PIL import Image

from shapebias.common.parallel import ordered_map
from shapebias.common.progress import track
from shapebias.data.io.images import decode
from shapebias.data.loading.batches import Subset
from shapebias.data.transforms.colour import THUMBNAIL_SIDE
from shapebias.spec.specs import AugmentationSpec

MAX_SCALE = 4  # At so many times the input size, even the smallest resized crop is not upsampled.
THUMBNAIL, SMALL, NATIVE = range(3)


class Layout:
    """Where each image lies in the array: as a thumbnail for colour jitter, reduced, and native.

    The native size is kept only if the augmentation crops or rotates at that size.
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
        self.bytes = 3 * self.pixels

    def decode(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield each image's slice of the array, and its pixels with the shape (count, 3)."""

        def load(row: int) -> tuple[slice, np.ndarray]:
            is_small, (thumbnail, small, _) = (self._is_small[row], self.shapes[row].tolist())
            data = self.subset.data(self.subset.examples[row])
            image = decode(data, at_least=max(small) if is_small else None)
            copies = [
                image.resize(thumbnail, Image.Resampling.NEAREST),
                image.resize(small, Image.Resampling.BILINEAR),
            ]
            if not is_small:
                copies.append(image)
            pixels = np.concatenate([np.asarray(copy).reshape(-1, 3) for copy in copies])
            start = int(self.starts[row, THUMBNAIL])
            return slice(start, start + len(pixels)), pixels

        count = len(self.shapes)
        return track(ordered_map(load, range(count)), count, "Decoding")

    def on_host(self) -> np.ndarray:
        pixels = np.empty((self.pixels, 3), np.uint8)
        for span, part in self.decode():
            pixels[span] = part
        return pixels
