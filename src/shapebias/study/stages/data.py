"""The stages that fetch images and weights, and pack them."""

from shapebias.data.sets.table import ImageTable
from shapebias.spec import specs
from shapebias.spec.frozen import ImageSet, Weights
from shapebias.spec.registry.model_sources import OPEN_CLIP
from shapebias.study.inputs.tables import table_of
from shapebias.study.tasks import CachedTask, Machine


class GetImages(CachedTask[specs.Source]):
    """A job that puts a dataset or the paintings into the cache."""

    dataset: str | None  # None for the paintings.

    @property
    def images(self) -> ImageSet:
        return self.study.datasets[self.dataset] if self.dataset else self.study.paintings


class Download(GetImages):
    rule = "download"
    function = "downloads:download"
    machine = Machine.LOGIN  # Compute nodes may have no network access.


class FetchWeights(CachedTask[specs.WeightsSpec]):
    rule = "fetch_weights"
    function = "weights:fetch_weights"
    machine = Machine.LOGIN

    weights: Weights

    @property
    def is_clip(self) -> bool:
        """Return whether the entry is open_clip's folder, with both of CLIP's encoders."""
        return self.spec.source == OPEN_CLIP


class Render(GetImages):
    rule = "render"
    function = "data:render"


class Pack(CachedTask[specs.PackSpec]):
    rule = "pack"
    function = "data:pack"
    inputs = ("source",)
    threads = 4

    dataset: str
    set: str
    source: GetImages | None  # None for a user's own files.

    @property
    def images(self) -> ImageSet:
        return self.study.sets_of(self.dataset)[self.set]

    def table(self) -> ImageTable:
        return table_of(self.study, self.dataset)
