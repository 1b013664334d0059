"""This module makes the images of the probe `cues`: each cue alone, and then cue conflicts.

A cue conflict has the shape of an image from one class, and the texture of one from another class.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, count

import torch
from PIL import Image

from shapebias.common.grouping import group_by
from shapebias.common.hashing import derive_seed
from shapebias.common.parallel import batched
from shapebias.common.progress import track
from shapebias.data.splits.partition import Sample
from shapebias.data.transforms.tensors import stack, tensor_map, to_images, to_unit
from shapebias.evaluation.probes.cues import isolation
from shapebias.evaluation.probes.cues.evidence import has_both_cues
from shapebias.evaluation.probes.cues.judge import ClassMeans, Judge, check_cue
from shapebias.evaluation.probes.cues.synthesis import synthesise_texture
from shapebias.evaluation.probes.probe import ProbeInputs
from shapebias.evaluation.probes.stimuli import ALONE, CLEAN, CONFLICT, Stimuli, Stimulus

BATCH_SIZE = {"cpu": 2, "cuda": 32}
# Conflicts are slow to make, and give no shape bias if a cue is missing. Then only a few are made.
ONLY_TO_SHOW = 8
JUDGED = ("shape", "texture")
Pair = tuple[Sample, Sample]  # These are the sources of a conflict's shape and of its texture.


def cue_images(inputs: ProbeInputs) -> Stimuli:
    """Yield each image unchanged and with each cue alone, and then the cue conflicts.

    Conflicts are made only from shapes and textures that the judge classifies correctly.
    """
    judge, samples = inputs.judge, inputs.samples
    assert judge

    def versions(sample: Sample) -> list[Image.Image]:
        image, seed = inputs.framed(sample), _seed(inputs, sample)
        texture, colour = isolation.texture_alone(image, seed), isolation.colour_alone(image, seed)
        return [image, isolation.shape_alone(image), texture, colour]

    shapes, embedded = {}, []
    made = zip(samples, tensor_map(versions, samples), strict=True)
    for batch in batched(track(made, len(samples), "Making single-cue images"), 8):
        embedded.append(judge.embed(image for _, images in batch for image in images[1:3]))
        for sample, images in batch:
            shapes[sample] = images[1].convert("L")
            for condition, image in zip((CLEAN, *ALONE.values()), images, strict=True):
                yield inputs.stimulus(sample, condition), image

    features = torch.cat(embedded).unflatten(0, (len(samples), len(JUDGED)))
    recognised = [_recognised(inputs, cue, features[:, n]) for n, cue in enumerate(JUDGED)]
    pairs = list(texture_donors(*recognised))
    if not has_both_cues(inputs.checks):
        pairs = pairs[:ONLY_TO_SHOW]
    yield from track(_conflicts(inputs, judge, pairs, shapes), len(pairs), "Making conflicts")


def _seed(inputs: ProbeInputs, sample: Sample) -> int:
    return derive_seed(inputs.seed, "cues", sample.id)


def _recognised(inputs: ProbeInputs, cue: str, features: torch.Tensor) -> list[Sample]:
    """Return the images that the judge gets right from one cue alone, and record its accuracy."""
    labels = [sample.label for sample in inputs.samples]
    groups = [inputs.group_ids[sample.id] for sample in inputs.samples]
    means = ClassMeans(features, labels, groups)
    hits = [
        means.predict(row, [group]) == label
        for row, group, label in zip(features, groups, labels, strict=True)
    ]
    inputs.checks.setdefault(CONFLICT, {})[cue] = check_cue(hits, labels, groups)
    return [sample for sample, hit in zip(inputs.samples, hits, strict=True) if hit]


def _conflicts(
    inputs: ProbeInputs, judge: Judge, pairs: list[Pair], shapes: dict[Sample, Image.Image]
) -> Stimuli:
    """Synthesise a cue conflict for each pair of a shape image and a texture image."""
    device = judge.model.mean.device

    def ingredients(sample: Sample, donor: Sample) -> tuple[Image.Image, ...]:
        image = inputs.framed(donor)
        pattern = isolation.regular_pattern(image, _seed(inputs, donor))
        return shapes[sample].convert("RGB"), image, pattern

    def synthesise(batch: list[Pair]) -> list[tuple[Stimulus, Image.Image]]:
        kinds = zip(*(ingredients(*pair) for pair in batch), strict=True)
        tensors = (to_unit(stack(images), device) for images in kinds)
        made = to_images(synthesise_texture(judge.synthesis_networks, *tensors))
        stimuli = (inputs.stimulus(sample, CONFLICT, donor) for sample, donor in batch)
        return list(zip(stimuli, made, strict=True))

    batches = batched(pairs, BATCH_SIZE[device.type])
    return chain.from_iterable(
        tensor_map(synthesise, batches) if device.type == "cpu" else map(synthesise, batches)
    )


def texture_donors(shapes: Sequence[Sample], textures: Sequence[Sample]) -> Iterator[Pair]:
    """Pair each source of a shape with the source of a texture from another class.

    Every class supplies as many shapes as textures, so a favoured class cannot skew the shape bias.
    """
    by_shape, donors = (group_by(each, lambda sample: sample.label) for each in (shapes, textures))
    for turn in count():
        present = [c for c in sorted(by_shape) if turn < len(by_shape[c]) and c in donors]
        if len(present) < 2:
            return
        shift = 1 + turn % (len(present) - 1)
        for place, label in enumerate(present):
            other = donors[present[(place + shift) % len(present)]]
            yield by_shape[label][turn], other[turn % len(other)]
