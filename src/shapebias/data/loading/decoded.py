"""A subset's pictures, decoded once into one flat run of pixels. A process that forks can do it."""

from collections.abc import Iterator

import numpy as np
from PIL import Image

from shapebias.common.parallel import ordered_map
from shapebias.common.progress import track
from shapebias.data.io.images import decode
from shapebias.data.loading.batches import Subset
from shapebias.data.transforms.colour import SAMPLE_SIDE
from shapebias.spec.specs import AugmentationSpec

LONGEST = 4  # times the input's side. Even the smallest resized crop is then not enlarged
SAMPLE, SMALL, NATIVE = range(3)  # the copies of each picture


class Layout:
    """Where each copy lies. A large photo keeps its full size only if the recipe crops that."""

    def __init__(self, subset: Subset, recipe: AugmentationSpec) -> None:
        native = np.array([subset.shape(example) for example in subset.examples])
        small = np.minimum(native, LONGEST * subset.size)
        native = native if recipe.plain_crop or recipe.rotation else small
        self.subset = subset
        self.shapes = np.stack([np.full_like(small, SAMPLE_SIDE), small, native], axis=1)
        areas = self.shapes.prod(axis=2)
        self._is_one = (small == native).all(axis=1)
        areas[self._is_one, NATIVE] = 0
        self.starts = areas.cumsum().reshape(areas.shape) - areas
        self.starts[self._is_one, NATIVE] = self.starts[self._is_one, SMALL]
        self.pixels = int(areas.sum())

    @property
    def bytes(self) -> int:
        return 3 * self.pixels

    def decode(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Each picture's place, and its pixels as (count, 3)."""

        def load(place: int) -> tuple[slice, np.ndarray]:
            is_one, (sample, small, _) = self._is_one[place], self.shapes[place].tolist()
            data = self.subset.data(self.subset.examples[place])
            image = decode(data, at_least=max(small) if is_one else None)
            copies = [
                image.resize(sample, Image.Resampling.NEAREST),
                image.resize(small, Image.Resampling.BILINEAR),
                *([] if is_one else [image]),
            ]
            pixels = np.concatenate([np.asarray(copy).reshape(-1, 3) for copy in copies])
            start = int(self.starts[place, SAMPLE])
            return slice(start, start + len(pixels)), pixels

        count = len(self.shapes)
        return track(ordered_map(load, range(count)), count, "Decoding")

    def on_host(self) -> np.ndarray:
        pixels = np.empty((self.pixels, 3), np.uint8)
        for place, part in self.decode():
            pixels[place] = part
        return pixels
