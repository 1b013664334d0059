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
from shapebias.data.partition import Photo
from shapebias.data.tensors import stack, tensor_map, to_images, to_unit
from shapebias.evaluation.probes import cues
from shapebias.evaluation.probes.items import ALONE, CLEAN, CONFLICT, CONTROL, Item, Made
from shapebias.evaluation.probes.judge import UPGRADED, ClassMeans, check_cue
from shapebias.evaluation.probes.material import Material, texture_donors
from shapebias.evaluation.probes.measures import has_both_cues
from shapebias.evaluation.probes.transfer import grow_texture
from shapebias.style.gram import transfer_texture

GRAM_BATCH = {"cpu": 2, "cuda": 32}
ONLY_TO_SHOW = 8  # conflicts are slow to make, and give no ratio where a cue is missing
JUDGED = ("shape", "texture")

T = TypeVar("T")
Triple = tuple[Photo, Photo, Photo]  # a shape, a donor from another class, and one from its own


def _seed(material: Material, photo: Photo) -> int:
    return derive_seed(material.seed, "cues", photo.id)


def _judged_cues(material: Material, photo: Photo, picture: Image.Image) -> list[Image.Image]:
    return [cues.shape_alone(picture), cues.texture_alone(picture, _seed(material, photo))]


def _class_means(material: Material, features: Tensor) -> dict[str, ClassMeans]:
    """From the features of each photo's judged cues."""
    labels = [photo.label for photo in material.photos]
    units = [material.units[photo.id] for photo in material.photos]
    return {cue: ClassMeans(features[:, n], labels, units) for n, cue in enumerate(JUDGED)}


def calibrated(material: Material) -> Made:
    """Each cue alone. Then conflicts, from those shapes and textures that the judge recognised."""
    assert material.judge
    photos, units = material.photos, [material.units[photo.id] for photo in material.photos]

    def versions(photo: Photo) -> list[Image.Image]:
        picture = material.framed(photo)
        colour = cues.colour_alone(picture, _seed(material, photo))
        return [picture, *_judged_cues(material, photo, picture), colour]

    shapes, described = {}, []
    made = zip(photos, tensor_map(versions, photos), strict=True)
    for batch in batched(track(made, len(photos), "Taking the cues apart"), 8):
        described.append(material.judge.describe(p for _, pictures in batch for p in pictures[1:3]))
        for photo, pictures in batch:
            shapes[photo] = pictures[1].convert("L")
            for condition, picture in zip((CLEAN, *ALONE.values()), pictures, strict=True):
                yield material.item(photo, condition), picture

    features, recognised = torch.cat(described).unflatten(0, (len(photos), len(JUDGED))), {}
    for place, (cue, means) in enumerate(_class_means(material, features).items()):
        hits = [
            means.name(row, [unit]) == photo.label
            for row, unit, photo in zip(features[:, place], units, photos, strict=True)
        ]
        recognised[cue] = [photo for photo, hit in zip(photos, hits, strict=True) if hit]
        check = check_cue(hits, [photo.label for photo in photos], units)
        material.checks.setdefault(CONFLICT, {})[cue] = check

    growers, device = material.judge.growers, material.judge.model.mean.device

    def ingredients(photo: Photo, donor: Photo) -> tuple[Image.Image, ...]:
        picture = material.framed(donor)
        pattern = cues.regular_pattern(picture, _seed(material, donor))
        return shapes[photo].convert("RGB"), picture, pattern

    def grow(batch: list[Triple]) -> list[tuple[Item, Image.Image]]:
        kinds = zip(*(ingredients(photo, donor) for photo, donor, _ in batch), strict=True)
        grown = grow_texture(growers, *(to_unit(stack(pictures), device) for pictures in kinds))
        items = (material.item(photo, CONFLICT, donor) for photo, donor, _ in batch)
        return list(zip(items, to_images(grown), strict=True))

    triples = list(texture_donors(recognised["shape"], recognised["texture"]))
    if not has_both_cues(material.checks, CONFLICT):
        triples = triples[:ONLY_TO_SHOW]
    yield from track(_in_batches(grow, triples, device), len(triples), "Making conflicts")


def stylized(material: Material) -> Made:
    """Conflicts by AdaIN and by Gram matrices. The judge gets each cue of the finished picture."""
    judge, photos = material.judge, material.photos
    if not judge:
        raise UserError(UPGRADED)
    triples = list(texture_donors(photos, photos))

    def describe(pictures: Iterable[tuple[Photo, Image.Image]]) -> Tensor:
        apart = ordered_map(lambda pair: _judged_cues(material, *pair), pictures)
        return judge.describe(chain.from_iterable(apart)).unflatten(0, (-1, len(JUDGED)))

    means = _class_means(material, describe((photo, material.framed(photo)) for photo in photos))
    hits: dict[tuple[str, str], list[bool]] = {}
    for (photo, donor, _), made in zip(triples, _transfers(material, triples), strict=True):
        yield from made
        conflicts = [(item, image) for item, image in made if not item.condition.endswith(CONTROL)]
        sources = [material.units[photo.id], material.units[donor.id]]
        features = describe((photo, image) for _, image in conflicts)
        for (item, _), pair in zip(conflicts, features, strict=True):
            for cue, row, truth in zip(JUDGED, pair, (photo, donor), strict=True):
                hit = means[cue].name(row, sources) == truth.label
                hits.setdefault((item.condition, cue), []).append(hit)
    for (condition, cue), found in hits.items():
        labels = [triple[JUDGED.index(cue)].label for triple in triples]
        units = [material.units[photo.id] for photo, *_ in triples]
        material.checks.setdefault(condition, {})[cue] = check_cue(found, labels, units)


def _transfers(
    material: Material, triples: list[Triple]
) -> Iterable[list[tuple[Item, Image.Image]]]:
    """For each triple, its conflicts and their controls."""
    assert material.painter
    engine, device = material.painter.stylizer.engine, material.painter.stylizer.device

    def work(batch: list[Triple]) -> list[list[tuple[Item, Image.Image]]]:
        pairs = [(photo, donor) for photo, *donors in batch for donor in donors]
        photos, donors = (
            to_unit(stack(map(material.framed, side)), device) for side in zip(*pairs, strict=True)
        )
        transfers = {
            "adain": to_images(engine.stylize(photos, engine.describe(donors))),
            "gram": to_images(transfer_texture(engine, photos, donors)),
        }
        made = (
            (material.item(photo, f"{name} {CONTROL}" if n % 2 else name, donor), images[n])
            for n, (photo, donor) in enumerate(pairs)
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
