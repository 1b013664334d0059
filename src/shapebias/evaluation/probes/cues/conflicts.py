"""The probes that set shape against texture. A judge checks that both cues are really there."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import TypeVar

import torch
from PIL import Image
from torch import Tensor

from shapebias.common.errors import UserError
from shapebias.common.hashing import derive_seed
from shapebias.common.parallel import batched, ordered_map
from shapebias.common.progress import track
from shapebias.data.splits.partition import Sample
from shapebias.data.transforms.tensors import stack, tensor_map, to_images, to_unit
from shapebias.evaluation.probes.cues import isolation
from shapebias.evaluation.probes.cues.judge import UPGRADED, ClassMeans, check_cue
from shapebias.evaluation.probes.cues.synthesis import synthesise_texture
from shapebias.evaluation.probes.measures import has_both_cues
from shapebias.evaluation.probes.probe import ProbeInputs, texture_donors
from shapebias.evaluation.probes.stimuli import ALONE, CLEAN, CONFLICT, CONTROL, Stimuli, Stimulus
from shapebias.style.gram import transfer_texture

GRAM_BATCH = {"cpu": 2, "cuda": 32}
ONLY_TO_SHOW = 8  # conflicts are slow to make, and give no ratio where a cue is missing
JUDGED = ("shape", "texture")

T = TypeVar("T")
Triple = tuple[Sample, Sample, Sample]  # a shape, a donor from another class, and one from its own


def _seed(material: ProbeInputs, sample: Sample) -> int:
    return derive_seed(material.seed, "cues", sample.id)


def _judged_cues(material: ProbeInputs, sample: Sample, picture: Image.Image) -> list[Image.Image]:
    return [
        isolation.shape_alone(picture),
        isolation.texture_alone(picture, _seed(material, sample)),
    ]


def _class_means(material: ProbeInputs, features: Tensor) -> dict[str, ClassMeans]:
    """From the features of each photo's judged cues."""
    labels = [sample.label for sample in material.samples]
    group_ids = [material.group_ids[sample.id] for sample in material.samples]
    return {cue: ClassMeans(features[:, n], labels, group_ids) for n, cue in enumerate(JUDGED)}


def calibrated(material: ProbeInputs) -> Stimuli:
    """Each cue alone. Then conflicts, from those shapes and textures that the judge recognised."""
    assert material.judge
    samples, group_ids = (
        material.samples,
        [material.group_ids[sample.id] for sample in material.samples],
    )

    def versions(sample: Sample) -> list[Image.Image]:
        picture = material.framed(sample)
        colour = isolation.colour_alone(picture, _seed(material, sample))
        return [picture, *_judged_cues(material, sample, picture), colour]

    shapes, described = {}, []
    made = zip(samples, tensor_map(versions, samples), strict=True)
    for batch in batched(track(made, len(samples), "Taking the cues apart"), 8):
        described.append(material.judge.embed(p for _, pictures in batch for p in pictures[1:3]))
        for sample, pictures in batch:
            shapes[sample] = pictures[1].convert("L")
            for condition, picture in zip((CLEAN, *ALONE.values()), pictures, strict=True):
                yield material.item(sample, condition), picture

    features, recognised = torch.cat(described).unflatten(0, (len(samples), len(JUDGED))), {}
    for place, (cue, means) in enumerate(_class_means(material, features).items()):
        hits = [
            means.name(row, [unit]) == sample.label
            for row, unit, sample in zip(features[:, place], group_ids, samples, strict=True)
        ]
        recognised[cue] = [sample for sample, hit in zip(samples, hits, strict=True) if hit]
        check = check_cue(hits, [sample.label for sample in samples], group_ids)
        material.checks.setdefault(CONFLICT, {})[cue] = check

    synthesis_networks, device = material.judge.synthesis_networks, material.judge.model.mean.device

    def ingredients(sample: Sample, donor: Sample) -> tuple[Image.Image, ...]:
        picture = material.framed(donor)
        pattern = isolation.regular_pattern(picture, _seed(material, donor))
        return shapes[sample].convert("RGB"), picture, pattern

    def grow(batch: list[Triple]) -> list[tuple[Stimulus, Image.Image]]:
        kinds = zip(*(ingredients(sample, donor) for sample, donor, _ in batch), strict=True)
        grown = synthesise_texture(
            synthesis_networks, *(to_unit(stack(pictures), device) for pictures in kinds)
        )
        items = (material.item(sample, CONFLICT, donor) for sample, donor, _ in batch)
        return list(zip(items, to_images(grown), strict=True))

    triples = list(texture_donors(recognised["shape"], recognised["texture"]))
    if not has_both_cues(material.checks, CONFLICT):
        triples = triples[:ONLY_TO_SHOW]
    yield from track(_in_batches(grow, triples, device), len(triples), "Making conflicts")


def stylized(material: ProbeInputs) -> Stimuli:
    """Conflicts by AdaIN and by Gram matrices. The judge gets each cue of the finished picture."""
    judge, samples = material.judge, material.samples
    if not judge:
        raise UserError(UPGRADED)
    triples = list(texture_donors(samples, samples))

    def embed(pictures: Iterable[tuple[Sample, Image.Image]]) -> Tensor:
        apart = ordered_map(lambda pair: _judged_cues(material, *pair), pictures)
        return judge.embed(chain.from_iterable(apart)).unflatten(0, (-1, len(JUDGED)))

    means = _class_means(material, embed((sample, material.framed(sample)) for sample in samples))
    hits: dict[tuple[str, str], list[bool]] = {}
    for (sample, donor, _), made in zip(triples, _transfers(material, triples), strict=True):
        yield from made
        conflicts = [(item, image) for item, image in made if not item.condition.endswith(CONTROL)]
        sources = [material.group_ids[sample.id], material.group_ids[donor.id]]
        features = embed((sample, image) for _, image in conflicts)
        for (item, _), pair in zip(conflicts, features, strict=True):
            for cue, row, truth in zip(JUDGED, pair, (sample, donor), strict=True):
                hit = means[cue].name(row, sources) == truth.label
                hits.setdefault((item.condition, cue), []).append(hit)
    for (condition, cue), found in hits.items():
        labels = [triple[JUDGED.index(cue)].label for triple in triples]
        group_ids = [material.group_ids[sample.id] for sample, *_ in triples]
        material.checks.setdefault(condition, {})[cue] = check_cue(found, labels, group_ids)


def _transfers(
    material: ProbeInputs, triples: list[Triple]
) -> Iterable[list[tuple[Stimulus, Image.Image]]]:
    """For each triple, its conflicts and their controls."""
    assert material.style_source
    engine, device = material.style_source.stylizer.engine, material.style_source.stylizer.device

    def work(batch: list[Triple]) -> list[list[tuple[Stimulus, Image.Image]]]:
        pairs = [(sample, donor) for sample, *donors in batch for donor in donors]
        samples, donors = (
            to_unit(stack(map(material.framed, side)), device) for side in zip(*pairs, strict=True)
        )
        transfers = {
            "adain": to_images(engine.stylize(samples, engine.embed(donors))),
            "gram": to_images(transfer_texture(engine, samples, donors)),
        }
        made = (
            (material.item(sample, f"{name} {CONTROL}" if n % 2 else name, donor), images[n])
            for n, (sample, donor) in enumerate(pairs)
            for name, images in transfers.items()
        )
        return list(batched(made, 2 * len(transfers)))

    return _in_batches(work, triples, device)


def _in_batches(
    work: Callable[[list[Triple]], list[T]], triples: list[Triple], device: torch.device
) -> Iterator[T]:
    batches = batched(triples, GRAM_BATCH[device.type])
    return chain.from_iterable(
        tensor_map(work, batches) if device.type == "cpu" else map(work, batches)
    )
