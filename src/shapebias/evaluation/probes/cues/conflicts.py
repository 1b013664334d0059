"""Makes the conflicts with which shape bias is measured."""

from collections.abc import Iterator, Sequence
from itertools import chain, count

import torch
from PIL import Image

from shapebias.common.grouping import group_by
from shapebias.common.hardware.devices import deterministic
from shapebias.common.hashing import derive_seed
from shapebias.common.parallel import batched
from shapebias.common.progress import track
from shapebias.data.sampling import spread_over_classes
from shapebias.data.shortcuts.findings import BACKGROUND, find_shortcuts
from shapebias.data.shortcuts.properties import of_pixels
from shapebias.data.splits.partition import Sample
from shapebias.data.transforms.tensors import stack, tensor_map, to_images, to_unit
from shapebias.evaluation.probes.cues import isolation
from shapebias.evaluation.probes.cues.backgrounds import Backgrounds
from shapebias.evaluation.probes.cues.evidence import MOST_CLASSES, has_both_cues
from shapebias.evaluation.probes.cues.judge import Judge, check_cue, nearest_mean_hits
from shapebias.evaluation.probes.cues.synthesis import SIZE, synthesise_texture
from shapebias.evaluation.probes.probe import ProbeInputs
from shapebias.evaluation.probes.stimuli import CONFLICT, Stimuli, Stimulus

CPU_BATCH_SIZE = 2
GPU_BATCH_PIXELS = 32 * SIZE**2  # Synthesising so many pixels at once takes about 4 GB.
# Conflicts are slow to make, and give no shape bias if a cue is missing. Then only a few are made.
ONLY_TO_SHOW = 8
JUDGED = ("shape", "texture")
# From a dataset with many classes, we take at least as many as Geirhos et al. (2019) have, and
# further ones until they hold enough images.
LEAST_CLASSES, ENOUGH_IMAGES = 16, 300
Pair = tuple[Sample, Sample]  # The sources of a conflict's shape and of its texture.


def conflict_sources(every: Sequence[Sample], seed: int, most: int) -> list[Sample]:
    """Draw up to `most` images to make conflicts from, evenly over the classes.

    The judge needs several images of each class. So of many classes only some are used, chosen at
    random among the largest.
    """
    classes = group_by(every, lambda sample: sample.label)
    if len(classes) > MOST_CLASSES:
        enough = ENOUGH_IMAGES // LEAST_CLASSES
        names = sorted(classes, key=lambda c: (-min(len(classes[c]), enough), derive_seed(seed, c)))
        every = []
        for number, name in enumerate(names):
            if number < LEAST_CLASSES or len(every) < min(most, ENOUGH_IMAGES):
                every += classes[name]
    return spread_over_classes(every, seed, most)


def conflict_images(inputs: ProbeInputs, most: int | None = None) -> Stimuli:
    """Yield up to `most` conflicts, from shapes and textures whose class the judge recognises."""
    judge, samples = inputs.judge, inputs.samples
    assert judge
    # Where the background gives a class away, it would pass for that class's shape.
    measured = list(tensor_map(lambda sample: of_pixels(inputs.framed(sample)), samples))
    shortcuts = find_shortcuts(measured, [sample.label for sample in samples])
    is_telling = any(shortcut.cue == BACKGROUND for shortcut in shortcuts)
    shape_source = Backgrounds(inputs).uninformative if is_telling else inputs.framed

    def versions(sample: Sample) -> list[Image.Image]:
        image, seed = inputs.framed(sample), isolation.seed_of(inputs, sample)
        shape = isolation.shape_alone(shape_source(sample), inputs.device)
        return [shape, isolation.texture_alone(image, seed)]

    shapes: dict[Sample, Image.Image] = {}
    embedded = []
    made = zip(samples, tensor_map(versions, samples), strict=True)
    for batch in batched(track(made, len(samples), "Checking the cues"), 8):
        embedded.append(judge.embed(image for _, images in batch for image in images))
        shapes |= {sample: images[0].convert("L") for sample, images in batch}
    features = torch.cat(embedded).unflatten(0, (len(samples), len(JUDGED)))
    forms, textures = (_recognised(inputs, cue, features[:, n]) for n, cue in enumerate(JUDGED))
    most = most if has_both_cues(inputs.checks) else min(most or ONLY_TO_SHOW, ONLY_TO_SHOW)
    pairs = list(texture_donors(forms, textures, most))
    yield from track(_conflicts(inputs, judge, pairs, shapes), len(pairs), "Making conflicts")


def _recognised(inputs: ProbeInputs, cue: str, features: torch.Tensor) -> list[Sample]:
    """Return the images that the judge gets right from one cue, and store its accuracy."""
    labels = [sample.label for sample in inputs.samples]
    groups = [inputs.group_ids[sample.id] for sample in inputs.samples]
    hits = nearest_mean_hits(features, labels, groups)
    inputs.checks.setdefault(CONFLICT, {})[cue] = check_cue(hits, labels, groups)
    return [sample for sample, hit in zip(inputs.samples, hits, strict=True) if hit]


def _conflicts(
    inputs: ProbeInputs, judge: Judge, pairs: list[Pair], shapes: dict[Sample, Image.Image]
) -> Stimuli:
    device = inputs.device

    def ingredients(sample: Sample, donor: Sample) -> tuple[Image.Image, ...]:
        image = inputs.framed(donor)
        pattern = isolation.regular_pattern(image, isolation.seed_of(inputs, donor))
        return shapes[sample].convert("RGB"), image, pattern

    def synthesise(batch: list[Pair]) -> list[tuple[Stimulus, Image.Image]]:
        kinds = zip(*(ingredients(*pair) for pair in batch), strict=True)
        made = _in_parts(judge, [stack(images) for images in kinds], device)
        stimuli = (inputs.stimulus(sample, CONFLICT, donor) for sample, donor in batch)
        return list(zip(stimuli, made, strict=True))

    if device.type == "cpu":
        return chain.from_iterable(tensor_map(synthesise, batched(pairs, CPU_BATCH_SIZE)))
    side = max(SIZE, *(image.width for image in shapes.values()))
    return chain.from_iterable(map(synthesise, batched(pairs, max(1, GPU_BATCH_PIXELS // side**2))))


def _in_parts(judge: Judge, batches: list[torch.Tensor], device: torch.device) -> list[Image.Image]:
    """Synthesise a batch of conflicts, and halve the batch for as long as memory runs out."""
    try:
        tensors = (to_unit(images, device) for images in batches)
        with deterministic(device):
            return to_images(synthesise_texture(judge.synthesis_networks, *tensors))
    except torch.OutOfMemoryError:
        if len(batches[0]) == 1:
            raise
    # This comes after the `except` block, because its traceback keeps the memory in use.
    halves = zip(*(images.chunk(2) for images in batches), strict=True)
    return [image for half in halves for image in _in_parts(judge, list(half), device)]


def texture_donors(
    shapes: Sequence[Sample], textures: Sequence[Sample], most: int | None = None
) -> Iterator[Pair]:
    """Yield up to `most` pairs of images from different classes.

    Every class supplies as many shapes as textures, so that a model's preference for one class
    cannot skew the shape bias.
    """
    by_shape, donors = (group_by(each, lambda sample: sample.label) for each in (shapes, textures))
    left = most or len(shapes)
    for turn in count():
        present = [c for c in sorted(by_shape) if turn < len(by_shape[c]) and c in donors][:left]
        if len(present) < 2:
            return
        shift, left = 1 + turn % (len(present) - 1), left - len(present)
        for place, label in enumerate(present):
            other = donors[present[(place + shift) % len(present)]]
            yield by_shape[label][turn], other[turn % len(other)]
