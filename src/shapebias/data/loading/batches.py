"""Batches from shards. A training batch depends only on the seed, the epoch and the step."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count, islice
from random import Random
from typing import NamedTuple

import torch
from torch import Tensor

from shapebias.common.hashing import derive_seed, seeds_under
from shapebias.common.parallel import batched
from shapebias.data.io.shards import Shards
from shapebias.data.sets.table import ImageTable
from shapebias.data.splits.partition import Sample
from shapebias.data.transforms import augment
from shapebias.data.transforms.colour import NO_JITTER, Jitter, recolour
from shapebias.data.transforms.framing import Framing
from shapebias.data.transforms.tensors import stack, tensor_map, to_unit
from shapebias.spec.registry.regimes import BASE, DOMAINS, LABELLED, STYLIZED, TARGETS, UNLABELLED
from shapebias.spec.specs import AugmentationSpec


class Example(NamedTuple):
    """One image in one domain: original (`base`), stylized, or of the target."""

    domain: str
    sample: Sample
    site: int = 0  # Target images are numbered by the site that they come from.

    @property
    def domain_index(self) -> int:
        return int(self.domain != BASE)


NO_LABEL = -100  # PyTorch's cross-entropy ignores an image with this class index.


class Batch(NamedTuple):
    images: Tensor
    labels: Tensor
    domains: Tensor  # 0 for an original image, and 1 for a stylized or a target image
    # Colour jitter that is left to the device: a thumbnail of each uncropped image, and its jitter.
    colour: tuple[Tensor, Sequence[Jitter]] | None = None
    places: Tensor | None = None  # each training example's position in its `Subset`, on the CPU

    def to(self, device: torch.device) -> "Batch":
        """Move the batch to a device, apply any pending colour jitter, and scale pixels to 0..1."""
        images, labels, domains = (part.to(device, non_blocking=True) for part in self[:3])
        if self.colour:
            thumbnails, jitters = self.colour
            images = recolour(images, thumbnails.to(device, non_blocking=True), jitters)
        return Batch(to_unit(images, device), labels, domains, places=self.places)


@dataclass(frozen=True)
class Subset:
    """The images of one split. A stylized image has its original's id, and so its split."""

    examples: Sequence[Example]
    classes: Sequence[str]  # sorted
    shards: Mapping[str, Shards]
    framing: Framing  # of original images that are not augmented

    @classmethod
    def of(
        cls, table: ImageTable, split: str, shards: Mapping[str, Shards], framing: Framing
    ) -> "Subset":
        """Return one split, in each domain that `shards` has."""
        samples = table.split(split)
        examples = [Example(d, sample) for d in DOMAINS if d in shards for sample in samples]
        return cls(examples, table.classes, shards, framing)

    def with_target(self, examples: Sequence[Example], shards: Shards) -> "Subset":
        shards_now = {**self.shards, examples[0].domain: shards}
        return replace(self, examples=[*self.examples, *examples], shards=shards_now)

    @property
    def size(self) -> int:
        return self.framing.size

    def in_order(self, batch_size: int, device: torch.device) -> Iterator[Batch]:
        """Yield all examples in order and without augmentation."""
        # Stylized images are already square, so they need no crop.
        framings = dict.fromkeys((BASE, *TARGETS), self.framing)
        framings[STYLIZED] = Framing(self.size, width=self.framing.width)

        def load(examples: Sequence[Example]) -> Batch:
            images = [framings[e.domain](self.data(e)) for e in examples]
            return self._batch(examples, images, device)

        return tensor_map(load, batched(self.examples, batch_size))

    def epoch(
        self, seed: int, epoch: int, batch_size: int, shorten: bool = False
    ) -> list[list[Example]]:
        """Shuffle the examples into one epoch's batches.

        With `shorten`, a pass over two domains takes two epochs, so stylized copies add no steps.
        Nor do target images: a batch gets as many as it has others, half of each kind if both
        exist.
        """
        examples = [example for example in self.examples if example.domain not in TARGETS]
        parts = len(self.shards) if shorten else 1
        passes, part = divmod(epoch - 1, parts)
        Random(derive_seed(seed, "order", passes + 1)).shuffle(examples)
        batches = list(batched(examples[part::parts], batch_size))
        if len(batches) > 1 and len(batches[-1]) == 1:  # Batch norm cannot train on one image.
            batches[-2:] = [batches[-2] + batches[-1]]
        kinds = [domain for domain in TARGETS if domain in self.shards]
        sizes = [-(-len(batch) // max(1, len(kinds))) for batch in batches]
        for domain in kinds:
            drawn = self._endless(domain, seed, (epoch - 1) * sum(sizes))
            batches = [[*b, *islice(drawn, n)] for b, n in zip(batches, sizes, strict=True)]
        return batches

    def _endless(self, domain: str, seed: int, start: int) -> Iterator[Example]:
        """Yield a domain's images for ever, in a new order on each pass, skipping `start`."""
        examples = [example for example in self.examples if example.domain == domain]
        passes, start = divmod(start, len(examples))
        for number in count(passes):
            order = Random(derive_seed(seed, domain, number)).sample(examples, len(examples))
            yield from order[start if number == passes else 0 :]

    def augmented(
        self,
        batches: Sequence[Sequence[Example]],
        recipe: AugmentationSpec,
        seed: int,
        epoch: int,
        device: torch.device,
    ) -> Iterator[Batch]:
        """Yield an augmented batch for each list of examples, decoding the images one by one."""

        def prepare(example: Example, choices: augment.Choices) -> augment.Cropped:
            cropped = augment.apply_geometry(self.data(example), choices, self.size)
            if device.type != "cpu" or cropped.jitter == NO_JITTER:
                return cropped
            # A CPU is faster while the image is in its cache. A GPU job needs no OpenCV.
            from shapebias.data.transforms.colour_cpu import recolour_one

            return cropped._replace(pixels=recolour_one(*cropped), jitter=NO_JITTER)

        def load(examples: Sequence[Example]) -> Batch:
            crops = map(prepare, examples, self.choices(examples, recipe, seed, epoch))
            images, thumbnails, jitters = zip(*crops, strict=True)
            batch = self._batch(examples, images, device)
            batch = batch._replace(places=torch.tensor([self.places[e] for e in examples]))
            if set(jitters) == {NO_JITTER}:
                return batch
            return batch._replace(colour=(stack(thumbnails, device.type == "cuda"), jitters))

        return tensor_map(load, batches)

    def shape(self, example: Example) -> tuple[int, int]:
        """Return the width and height at which an example's image is stored."""
        if example.domain == STYLIZED:
            return self.size, self.size
        return example.sample.width, example.sample.height

    def choices(
        self, examples: Sequence[Example], recipe: AugmentationSpec, seed: int, epoch: int
    ) -> list[augment.Choices]:
        """Draw each example's augmentation, seeded by the run's seed, the epoch and its id."""
        seeds = {domain: seeds_under(seed, "augment", epoch, domain) for domain in self.shards}
        size, rng, drawn = self.size, Random(0), []
        reseed = super(Random, rng).seed  # This skips the slow type checks.
        for place, example in enumerate(examples):
            name = example.sample.id
            if example.domain == LABELLED:  # It comes up many times in an epoch.
                name += f" {examples[0].sample.id} {place}"
            reseed(seeds[example.domain](name))
            drawn.append(augment.choose(self.shape(example), example.domain, recipe, size, rng))
        return drawn

    def label(self, example: Example) -> int:
        if example.domain == UNLABELLED:
            return NO_LABEL
        return bisect_left(self.classes, example.sample.label)

    @cached_property
    def places(self) -> dict[Example, int]:
        return {example: position for position, example in enumerate(self.examples)}

    def data(self, example: Example) -> bytes:
        return self.shards[example.domain][example.sample.id]

    def _batch(
        self, examples: Sequence[Example], images: Sequence[Tensor], device: torch.device
    ) -> Batch:
        pinned = device.type == "cuda"
        labels = list(map(self.label, examples))
        domains = [example.domain_index for example in examples]
        return Batch(
            stack(images, pinned),
            torch.tensor(labels, pin_memory=pinned),
            torch.tensor(domains, pin_memory=pinned),
        )
