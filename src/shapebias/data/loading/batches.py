"""Batches from shards. What a batch holds depends on seed, epoch and step, and on nothing else."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import NamedTuple

import torch
from torch import Tensor

from shapebias.common.hashing import derive_seed, seeds_under
from shapebias.common.parallel import batched
from shapebias.data.index import Index
from shapebias.data.io.shards import Shards
from shapebias.data.splits.partition import Sample
from shapebias.data.transforms import augment
from shapebias.data.transforms.colour import NO_JITTER, Jitter, recolour
from shapebias.data.transforms.framing import Framing
from shapebias.data.transforms.tensors import stack, tensor_map, to_unit
from shapebias.spec.registry.regimes import BASE, DOMAINS, STYLIZED
from shapebias.spec.specs import AugmentationSpec, SplitSpec


class Example(NamedTuple):
    domain: str
    sample: Sample


class Batch(NamedTuple):
    images: Tensor
    labels: Tensor
    domains: Tensor
    # Colour jitter that is left to the device, with the samples that it needs.
    colour: tuple[Tensor, Sequence[Jitter]] | None = None
    places: Tensor | None = None  # of a training batch's examples in their subset, on the CPU

    def to(self, device: torch.device) -> "Batch":
        images, labels, domains = (part.to(device, non_blocking=True) for part in self[:3])
        if self.colour:
            samples, jitters = self.colour
            images = recolour(images, samples.to(device, non_blocking=True), jitters)
        return Batch(to_unit(images, device), labels, domains, places=self.places)


@dataclass(frozen=True)
class Subset:
    """One split in some domains. A stylized image has its photo's id, and so its split."""

    examples: Sequence[Example]
    classes: Sequence[str]  # sorted
    shards: Mapping[str, Shards]
    framing: Framing  # of photos that are not augmented

    @classmethod
    def of(
        cls,
        index: Index,
        split: str,
        spec: SplitSpec,
        shards: Mapping[str, Shards],
        framing: Framing,
    ) -> "Subset":
        samples = index.samples_in(split, spec)
        examples = [Example(d, sample) for d in DOMAINS if d in shards for sample in samples]
        return cls(examples, index.classes, shards, framing)

    @property
    def size(self) -> int:
        return self.framing.size

    def in_order(self, batch_size: int, device: torch.device) -> Iterator[Batch]:
        frames = {BASE: self.framing, STYLIZED: Framing(self.size)}  # those are square already

        def load(group: Sequence[Example]) -> Batch:
            return self._batch(group, [frames[e.domain](self.data(e)) for e in group], device)

        return tensor_map(load, batched(self.examples, batch_size))

    def epoch(
        self, seed: int, epoch: int, batch_size: int, shorten: bool = False
    ) -> list[list[Example]]:
        """Every example once, shuffled across domains. Shortened, that takes an epoch a domain."""
        examples, parts = list(self.examples), len(self.shards) if shorten else 1
        passes, part = divmod(epoch - 1, parts)
        Random(derive_seed(seed, "order", passes + 1)).shuffle(examples)
        groups = list(batched(examples[part::parts], batch_size))
        if len(groups) > 1 and len(groups[-1]) == 1:  # batch norm cannot train on one image
            groups[-2:] = [groups[-2] + groups[-1]]
        return groups

    def augmented(
        self,
        groups: Sequence[Sequence[Example]],
        recipe: AugmentationSpec,
        seed: int,
        epoch: int,
        device: torch.device,
    ) -> Iterator[Batch]:
        """A GPU jitters whole batches. A CPU is faster on one image, which stays in its cache."""

        def prepare(example: Example, choices: augment.Choices) -> augment.Cut:
            made = augment.cut(self.data(example), choices, self.size)
            if device.type != "cpu" or made.jitter == NO_JITTER:
                return made
            from shapebias.data.transforms.colour_cpu import (
                recolour_one,
            )  # a GPU job needs no OpenCV

            return made._replace(pixels=recolour_one(*made), jitter=NO_JITTER)

        def load(group: Sequence[Example]) -> Batch:
            cuts = map(prepare, group, self.choices(group, recipe, seed, epoch))
            images, samples, jitters = zip(*cuts, strict=True)
            batch = self._batch(group, images, device)
            batch = batch._replace(places=torch.tensor([self.places[e] for e in group]))
            if set(jitters) == {NO_JITTER}:
                return batch
            return batch._replace(colour=(stack(samples, device.type == "cuda"), jitters))

        return tensor_map(load, groups)

    def shape(self, example: Example) -> tuple[int, int]:
        domain, sample = example
        return (sample.width, sample.height) if domain == BASE else (self.size, self.size)

    def choices(
        self, group: Sequence[Example], recipe: AugmentationSpec, seed: int, epoch: int
    ) -> list[augment.Choices]:
        seeds = {domain: seeds_under(seed, "augment", epoch, domain) for domain in self.shards}
        size, draw, made = self.size, Random(0), []
        reseed, square = super(Random, draw).seed, (size, size)  # without its checks of type
        for domain, sample in group:
            reseed(seeds[domain](sample.id))
            shape = (sample.width, sample.height) if domain == BASE else square
            made.append(augment.choose(shape, domain, recipe, size, draw))
        return made

    def label(self, example: Example) -> int:
        return bisect_left(self.classes, example.sample.label)

    @cached_property
    def places(self) -> dict[Example, int]:
        return {example: place for place, example in enumerate(self.examples)}

    def data(self, example: Example) -> bytes:
        return self.shards[example.domain][example.sample.id]

    def _batch(
        self, group: Sequence[Example], images: Sequence[Tensor], device: torch.device
    ) -> Batch:
        pinned = device.type == "cuda"
        labels = list(map(self.label, group))
        domains = [DOMAINS.index(example.domain) for example in group]
        return Batch(
            stack(images, pinned),
            torch.tensor(labels, pin_memory=pinned),
            torch.tensor(domains, pin_memory=pinned),
        )
