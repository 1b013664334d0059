"""`Probe`, the base class of all probes, and its inputs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pkgutil import resolve_name
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import torch
from PIL import Image

from shapebias.common.hashing import derive_seed
from shapebias.data.io.shards import Shards
from shapebias.data.sets.table import ImageTable
from shapebias.data.splits.partition import Sample
from shapebias.data.transforms.tensors import tensor_map
from shapebias.evaluation.probes.measures import Measures, Predictions
from shapebias.evaluation.probes.stimuli import Checks, Stimuli, Stimulus
from shapebias.spec.frozen import Study
from shapebias.spec.registry.probes import KINDS
from shapebias.spec.specs import FittedSpec

if TYPE_CHECKING:  # The report reads the probes' text, and should not wait for these imports.
    from shapebias.evaluation.probes.cues.judge import Judge
    from shapebias.models.classifier import Classifier
    from shapebias.style.bank import StyleSource

Edit = Callable[[Image.Image, np.random.Generator], Image.Image]


@dataclass(frozen=True)
class ProbeInputs:
    """The test images to edit, and the networks that the edits need."""

    samples: Sequence[Sample]
    group_ids: Mapping[str, str]  # The group of each image, by its id.
    framed: Callable[[Sample], Image.Image]  # Returns an image as the model sees it in a test.
    seed: int
    judge: "Judge | None" = None
    style_source: "StyleSource | None" = None
    shards: Shards | None = None  # The images' original files.
    checks: Checks = field(default_factory=dict)  # A probe with a judge fills this as it works.
    every: Sequence[Sample] = ()  # All test images, from which `samples` were drawn.
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))

    def stimulus(self, sample: Sample, condition: str, donor: Sample | None = None) -> Stimulus:
        """Describe an edited image. The `donor` supplied its texture or background."""
        texture = (donor.label, self.group_ids[donor.id]) if donor else ()
        return Stimulus(condition, sample.path, self.group_ids[sample.id], sample.label, *texture)


@dataclass(frozen=True)
class FeatureInputs:
    """The dataset, for a probe that examines a model's features and edits no images."""

    run: FittedSpec
    table: ImageTable
    shards: Mapping[str, Shards]  # The original and the stylized images, by domain.
    limit: int  # The most images to use from each split.
    stylized_size: int  # The stylized images are stored at this size.


class Probe:
    """Shows edited test images to a trained model, and measures how the model reacts.

    The simplest subclass sets `title`, `explanation`, `caption`, `method` and `edits`. Each edit
    then gets an accuracy, its interval and its difference from `base`.
    """

    title = ""  # The heading of the probe's section in the report.
    explanation = ""  # A paragraph that tells a reader how to interpret the probe.
    caption = "Top-1 accuracy"  # The start of the caption of the probe's table.
    method = ""  # It completes "In this probe, we ..." in the methods section.
    edits: Mapping[str, Edit] = {}  # Each condition's name, with how it changes an image.
    has_references = False  # Whether the report shows ImageNet classifiers for comparison.

    def images(self, inputs: ProbeInputs) -> Stimuli:
        """Yield each edited test image with its description. All models see the same images."""

        def versions(sample: Sample) -> Iterator[tuple[Stimulus, Image.Image]]:
            image = inputs.framed(sample)
            for name, edit in self.edits.items():
                random = np.random.default_rng(derive_seed(inputs.seed, name, sample.id))
                yield inputs.stimulus(sample, name), edit(image, random)

        return chain.from_iterable(tensor_map(lambda s: list(versions(s)), inputs.samples))

    def predict_from_features(self, model: "Classifier", inputs: FeatureInputs) -> pd.DataFrame:
        """Replace `images`, for a probe that sets `uses_features` in `spec/registry/probes.py`."""
        raise NotImplementedError

    def measures(self, predictions: Predictions, checks: Checks) -> Measures:
        return {(name, "accuracy"): predictions.accuracy(name) for name in predictions.conditions}

    def verdict(self, measures: Measures) -> str | None:
        """Return one word that sums up the scores, such as "shape", if the probe has one."""
        return None

    def in_gallery(self, stimulus: Stimulus) -> bool:
        """Return whether the report may show this image as an example."""
        return True

    def in_table(self, measure: str) -> bool:
        """Return whether the report's table shows this score. The CSV file holds every score."""
        return True

    def methods_text(self, study: Study) -> Iterator[str]:
        """Yield any further sentences for the report's methods section."""
        yield from ()


def probe_named(name: str) -> Probe:
    probe: Probe = resolve_name(f"shapebias.evaluation.probes.{KINDS[name].class_path}")()
    return probe


def measures_of(name: str, tables: Mapping[int, pd.DataFrame], checks: Checks) -> Measures:
    return probe_named(name).measures(Predictions(tables), checks)
