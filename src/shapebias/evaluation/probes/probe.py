"""What a probe's images are made from."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count

from PIL import Image

from shapebias.data.io.shards import Shards
from shapebias.data.splits.partition import Sample
from shapebias.evaluation.probes.cues.judge import Judge
from shapebias.evaluation.probes.stimuli import Checks, Stimulus
from shapebias.style.bank import StyleSource


@dataclass(frozen=True)
class ProbeInputs:
    samples: Sequence[Sample]
    group_ids: Mapping[str, str]  # by id
    framed: Callable[[Sample], Image.Image]  # as the model sees a test photo
    seed: int
    judge: Judge | None = None
    style_source: StyleSource | None = None
    shards: Shards | None = None  # of the photos' own files
    checks: Checks = field(default_factory=dict)  # a probe with conflicts fills it as it ends

    def item(self, sample: Sample, condition: str, donor: Sample | None = None) -> Stimulus:
        texture = (donor.label, self.group_ids[donor.id]) if donor else ()
        return Stimulus(condition, sample.path, self.group_ids[sample.id], sample.label, *texture)


def by_class(samples: Sequence[Sample]) -> dict[str, list[Sample]]:
    classes = defaultdict(list)
    for sample in samples:
        classes[sample.label].append(sample)
    return dict(sorted(classes.items()))


def texture_donors(
    shapes: Sequence[Sample], textures: Sequence[Sample]
) -> Iterator[tuple[Sample, Sample, Sample]]:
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
