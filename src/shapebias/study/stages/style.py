"""The stages that make a style bank and stylize a dataset, each shard in a job of its own."""

from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from shapebias.spec import specs
from shapebias.study.stages.data import FetchWeights, GetImages, Pack
from shapebias.study.tasks import CachedTask, Machine, S


class Shard(CachedTask[S]):
    number: int  # Shards are numbered from 0.
    count: int

    @property
    def entry_name(self) -> str:
        return f"{self.spec.digest}-{self.number + 1}of{self.count}"


class StyleBank(Shard[specs.BankSpec]):
    rule = "style_bank"
    function = "style:style_bank"
    inputs = ("paintings", "encoder", "decoder")
    machine = Machine.GPU
    threads = 8

    paintings: GetImages | None  # None for a user's own files.
    encoder: FetchWeights
    decoder: FetchWeights


class StylizerParts(NamedTuple):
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
    """Waits for all shards, so that later jobs depend on one file, and not on one for each."""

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
