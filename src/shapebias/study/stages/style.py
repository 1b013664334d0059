"""This module declares the jobs that embed the paintings as styles, and that stylize a dataset.

Each of these is divided among several jobs, and one job's part of the images is called a shard.
"""

from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from shapebias.spec import specs
from shapebias.study.stages.data import FetchWeights, GetImages, Pack
from shapebias.study.tasks import CachedTask, Machine, S


class Shard(CachedTask[S]):
    """This is the base class of the jobs that each handle one part (shard) of a set of images."""

    number: int  # Shards are numbered from 0.
    count: int

    @property
    def entry_name(self) -> str:
        return f"{self.spec.digest}-{self.number + 1}of{self.count}"


class StyleBank(Shard[specs.BankSpec]):
    """This job stores the feature statistics of some of the paintings, for later use as styles."""

    rule = "style_bank"
    function = "style:style_bank"
    inputs = ("paintings", "encoder", "decoder")
    machine = Machine.GPU
    threads = 8

    paintings: GetImages | None  # This is None for a user's own files.
    encoder: FetchWeights
    decoder: FetchWeights


class StylizerParts(NamedTuple):
    """These jobs provide the networks and embedded paintings that are needed to stylize images."""

    encoder: FetchWeights
    decoder: FetchWeights
    bank: CachedTask[specs.BankSpec]


class Stylize(Shard[specs.StylizedSpec]):
    rule = "stylize"
    function = "style:stylize"
    inputs = ("photos", "stylizer")
    machine = Machine.GPU
    threads = 4

    photos: Pack
    stylizer: StylizerParts


class GatherShards(CachedTask[S]):
    """This job waits for all parts (shards) of a set of images, and writes one file to say so.

    Later jobs then depend on that one file, instead of on a file for each part.
    """

    rule = "gather_shards"
    function = "style:gather_shards"
    inputs = ("shards",)
    machine = Machine.LOGIN

    shards: tuple[Shard[S], ...]

    @property
    def entry_name(self) -> str:
        return f"{self.spec.digest}-{len(self.shards)}"

    @cached_property
    def entries(self) -> tuple[Path, ...]:
        return tuple(shard.folder for shard in self.shards)
