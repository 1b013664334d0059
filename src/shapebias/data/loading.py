"""Batches from shards. What a batch holds depends on seed, epoch and step, and on nothing else."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

import torch
from PIL import Image
from torch import Tensor

from shapebias.data.augment import augment
from shapebias.data.images import decode, squash
from shapebias.data.index import Index
from shapebias.data.partition import Photo
from shapebias.data.shards import Shards
from shapebias.data.tensors import stack, to_unit
from shapebias.hashing import derive_seed
from shapebias.parallel import batched, ordered_map
from shapebias.study.regimes import DOMAINS
from shapebias.study.specs import AugmentationSpec, SplitSpec


class Example(NamedTuple):
    domain: str
    photo: Photo


class Batch(NamedTuple):
    images: Tensor
    labels: Tensor
    domains: Tensor

    def to(self, device: torch.device) -> "Batch":
        return Batch(to_unit(self.images, device), self.labels.to(device), self.domains.to(device))


@dataclass(frozen=True)
class Subset:
    """One split in some domains. A stylized image has its photo's id, and so its split."""

    examples: Sequence[Example]
    classes: Sequence[str]
    shards: Mapping[str, Shards]
    size: int

    @classmethod
    def of(
        cls, index: Index, split: str, spec: SplitSpec, shards: Mapping[str, Shards], size: int
    ) -> "Subset":
        photos = index.photos_in(split, spec)
        examples = [Example(d, photo) for d in DOMAINS if d in shards for photo in photos]
        return cls(examples, index.classes, shards, size)

    def in_order(self, batch_size: int) -> Iterator[Batch]:
        groups = list(batched(self.examples, batch_size))
        return self._load(groups, lambda _, image: squash(image, self.size))

    def epoch(self, seed: int, epoch: int, batch_size: int) -> list[list[Example]]:
        """Every example once, shuffled across domains."""
        examples = list(self.examples)
        Random(derive_seed(seed, "order", epoch)).shuffle(examples)
        groups = list(batched(examples, batch_size))
        if len(groups) > 1 and len(groups[-1]) == 1:  # batch norm cannot train on one image
            groups[-2:] = [groups[-2] + groups[-1]]
        return groups

    def augmented(
        self, groups: Sequence[Sequence[Example]], recipe: AugmentationSpec, seed: int, epoch: int
    ) -> Iterator[Batch]:
        def prepare(example: Example, image: Image.Image) -> Image.Image:
            draw = Random(derive_seed(seed, "augment", epoch, example.domain, example.photo.id))
            return augment(image, example.domain, recipe, self.size, draw)

        return self._load(groups, prepare)

    def _load(
        self,
        groups: Sequence[Sequence[Example]],
        prepare: Callable[[Example, Image.Image], Image.Image],
    ) -> Iterator[Batch]:
        numbers = {label: number for number, label in enumerate(self.classes)}

        def load(group: Sequence[Example]) -> Batch:
            return Batch(
                stack(prepare(e, decode(self.shards[e.domain][e.photo.id])) for e in group),
                torch.tensor([numbers[example.photo.label] for example in group]),
                torch.tensor([DOMAINS.index(example.domain) for example in group]),
            )

        return ordered_map(load, groups)
