"""Making each probe's images from held-out photos."""

from collections.abc import Callable, Mapping
from itertools import chain

import numpy as np
from PIL import Image

from shapebias.common.hashing import derive_seed
from shapebias.data.splits.partition import Sample
from shapebias.data.transforms.tensors import tensor_map
from shapebias.evaluation.probes import corruptions
from shapebias.evaluation.probes.cues import conflicts
from shapebias.evaluation.probes.probe import ProbeInputs
from shapebias.evaluation.probes.stimuli import Stimuli, Stimulus
from shapebias.spec.registry.catalogue import CUES
from shapebias.style.crops import choose_painting, crop_content


def edited(conditions: Mapping[str, corruptions.Edit]) -> Callable[[ProbeInputs], Stimuli]:
    def make(material: ProbeInputs) -> Stimuli:
        def versions(sample: Sample) -> list[tuple[Stimulus, Image.Image]]:
            image = material.framed(sample)
            return [
                (
                    material.item(sample, name),
                    edit(image, np.random.default_rng(derive_seed(material.seed, name, sample.id))),
                )
                for name, edit in conditions.items()
            ]

        return chain.from_iterable(tensor_map(versions, material.samples))

    return make


def unseen_styles(material: ProbeInputs) -> Stimuli:
    assert material.style_source
    (stylizer, bank), shards = material.style_source, material.shards
    assert shards
    pools = {"held-out paintings": bank.pool(held_out=True), "training paintings": bank.pool()}
    samples = (
        (
            material.item(sample, condition),
            crop_content(shards[sample.id], stylizer.size),
            bank[choose_painting(sample.id, pool, material.seed)],
        )
        for sample in material.samples
        for condition, pool in pools.items()
    )
    return stylizer.stylize(samples, 1.0, "float32")


MAKERS: dict[str, Callable[[ProbeInputs], Stimuli]] = {
    CUES: conflicts.calibrated,
    "cue_conflict": conflicts.stylized,
    "suppression": edited(corruptions.SUPPRESSIONS),
    "unseen_styles": unseen_styles,
    "corruptions": edited(corruptions.CORRUPTIONS),
}
