"""This module declares the jobs that fetch images and weights, and copy a dataset to the cache."""

from dataclasses import replace

from shapebias.data.index import Index, read_index
from shapebias.spec import specs
from shapebias.spec.frozen import ImageSet, TargetImages, Weights
from shapebias.study.costs import MODEL_BYTES, OTHER_MODEL_BYTES, Cost, Estimator
from shapebias.study.tasks import CachedTask, Machine

TARGET_IMAGE_BYTES = 2e5


class GetImages(CachedTask[specs.Source]):
    """This is the base class of the jobs that put a dataset or the paintings into the cache."""

    dataset: str | None  # This is None for the paintings.

    @property
    def images(self) -> ImageSet:
        return self.study.datasets[self.dataset] if self.dataset else self.study.paintings

    def cost(self, estimator: Estimator) -> Cost:
        return Cost(self.images.count, self.images.size)


class Download(GetImages):
    rule = "download"
    function = "downloads:download"
    machine = Machine.LOGIN  # Compute nodes may have no network access.


class FetchWeights(CachedTask[specs.WeightsSpec]):
    rule = "fetch_weights"
    function = "weights:fetch_weights"
    machine = Machine.LOGIN

    weights: Weights

    def cost(self, estimator: Estimator) -> Cost:
        return Cost(size=MODEL_BYTES.get(self.spec.architecture, OTHER_MODEL_BYTES / 2))


class Render(GetImages):
    """This job draws synthetic images: a dataset of dice, or paintings for style transfer."""

    rule = "render"
    function = "data:render"


class Pack(CachedTask[specs.PackSpec]):
    """This job packs a dataset's images into a few large files in the cache, with an index."""

    rule = "pack"
    function = "data:pack"
    inputs = ("source",)
    threads = 4

    dataset: str
    source: GetImages | None  # This is None for a user's own files.

    @property
    def images(self) -> ImageSet:
        return self.study.datasets[self.dataset]

    def index(self) -> Index:
        """Return the cached dataset's list of images, and which of them must stay in one split."""
        return replace(read_index(self.folder), groups=self.images.groups)

    def cost(self, estimator: Estimator) -> Cost:
        return Cost(4, self.images.size)


class PackTarget(CachedTask[specs.TargetSpec]):
    """This job packs a study's unlabelled or validation target images into the cache.

    An image is stored under the hash of its file, so no training job can see its path.
    """

    rule = "pack_target"
    function = "data:pack_target"
    threads = 4

    images: TargetImages

    def index(self) -> Index:
        return read_index(self.folder)

    def cost(self, estimator: Estimator) -> Cost:
        return Cost(4, self.spec.count * TARGET_IMAGE_BYTES)
