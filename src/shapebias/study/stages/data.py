"""This module declares the stages that fetch images and weights, and that pack a dataset."""

from dataclasses import replace

from shapebias.data.index import Index, read_index
from shapebias.spec import specs
from shapebias.spec.frozen import ImageSet, Weights
from shapebias.study.costs import MODEL_BYTES, OTHER_MODEL_BYTES, Cost, Estimator
from shapebias.study.tasks import CachedTask, Machine


class GetImages(CachedTask[specs.Source]):
    """This is the base class of the stages that put a dataset or the paintings into the cache."""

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
    """This stage draws synthetic dice or paintings."""

    rule = "render"
    function = "data:render"


class Pack(CachedTask[specs.PackSpec]):
    """This stage packs a dataset's images and their index into a cache entry."""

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
        """Return the packed dataset's index, with the groups that the split keeps together."""
        return replace(read_index(self.folder), groups=self.images.groups)

    def cost(self, estimator: Estimator) -> Cost:
        return Cost(4, self.images.size)
