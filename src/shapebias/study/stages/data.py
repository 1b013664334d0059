"""This module declares the jobs that fetch images and weights, and copy a dataset to the cache."""

from shapebias.data.sets.table import ImageTable
from shapebias.spec import specs
from shapebias.spec.frozen import ImageSet, Weights
from shapebias.spec.registry.model_sources import OPEN_CLIP
from shapebias.study.inputs.tables import table_of
from shapebias.study.tasks import CachedTask, Machine


class GetImages(CachedTask[specs.Source]):
    """This is the base class of the jobs that put a dataset or the paintings into the cache."""

    dataset: str | None  # This is None for the paintings.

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
    """This job draws synthetic images: a dataset of dice, or paintings for style transfer."""

    rule = "render"
    function = "data:render"


class Pack(CachedTask[specs.PackSpec]):
    """This job packs one of a dataset's sets into a few large files in the cache, with an index."""

    rule = "pack"
    function = "data:pack"
    inputs = ("source",)
    threads = 4

    dataset: str
    set: str
    source: GetImages | None  # This is None for a user's own files.

    @property
    def images(self) -> ImageSet:
        return self.study.sets_of(self.dataset)[self.set]

    def table(self) -> ImageTable:
        return table_of(self.study, self.dataset)
