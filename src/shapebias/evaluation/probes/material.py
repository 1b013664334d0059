"""What a probe's images are made from."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count

from PIL import Image

from shapebias.data.partition import Photo
from shapebias.data.shards import Shards
from shapebias.evaluation.probes.items import Checks, Item
from shapebias.evaluation.probes.judge import Judge
from shapebias.style.bank import Painter


@dataclass(frozen=True)
class Material:
    photos: Sequence[Photo]
    units: Mapping[str, str]  # by id
    framed: Callable[[Photo], Image.Image]  # as the model sees a test photo
    seed: int
    judge: Judge | None = None
    painter: Painter | None = None
    shards: Shards | None = None  # of the photos' own files
    checks: Checks = field(default_factory=dict)  # a probe with conflicts fills it as it ends

    def item(self, photo: Photo, condition: str, donor: Photo | None = None) -> Item:
        texture = (donor.label, self.units[donor.id]) if donor else ()
        return Item(condition, photo.path, self.units[photo.id], photo.label, *texture)


def by_class(photos: Sequence[Photo]) -> dict[str, list[Photo]]:
    classes = defaultdict(list)
    for photo in photos:
        classes[photo.label].append(photo)
    return dict(sorted(classes.items()))


def texture_donors(
    shapes: Sequence[Photo], textures: Sequence[Photo]
) -> Iterator[tuple[Photo, Photo, Photo]]:
    """Each of the shapes, with a texture of another class and one of its own.

    Every class lends as many shapes as textures, so a model that favours a class gains no bias.
    """
    forms, donors = by_class(shapes), by_class(textures)
    for turn in count():
        present = [label for label in forms if turn < len(forms[label]) and label in donors]
        if len(present) < 2:
            return
        shift = 1 + turn % (len(present) - 1)
        for place, label in enumerate(present):
            own, other = donors[label], donors[present[(place + shift) % len(present)]]
            yield forms[label][turn], other[turn % len(other)], own[(turn + 1) % len(own)]
