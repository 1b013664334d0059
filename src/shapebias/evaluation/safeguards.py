"""Fits what tells a user not to trust a prediction: a model's calibration and its familiarity.

Both come from the images that the run was trained or validated on, and never from a test image.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from shapebias.common.errors import UserError
from shapebias.common.hardware.devices import channels_last, inference_batch_size
from shapebias.common.hashing import derive_seed
from shapebias.data.io.shards import Shards
from shapebias.data.loading.batches import Example, Subset
from shapebias.data.sets.table import ImageTable
from shapebias.data.splits.partition import Sample
from shapebias.models.calibration import calibrate
from shapebias.models.classifier import Classifier
from shapebias.models.familiarity import Familiarity, Layers, with_layers
from shapebias.models.trained import framing_of
from shapebias.spec.calibration import SOURCE, TARGET, Calibration
from shapebias.spec.frozen import Study
from shapebias.spec.registry.regimes import BASE
from shapebias.spec.specs import FittedSpec, TargetSpec
from shapebias.training.frozen.features import Features

MOST_IMAGES = 4000  # So many images are enough to describe a split or a site.


@dataclass(frozen=True)
class RunImages:
    """The images that a run was trained or validated on. `open_pack` opens a set by its name."""

    study: Study
    dataset: str
    table: ImageTable
    spec: FittedSpec
    open_pack: Callable[[str], Shards]

    def source(self, split: str) -> Subset:
        return self._drawn(self.table.split(split))

    def validation(self) -> Subset:
        """Return the target's validation images if the run has them, and else the source's."""
        if target := self.spec.target_validation:
            return self._drawn(self._targets(target).values())
        return self.source("val")

    def sites(self) -> Iterator[Subset]:
        chosen = (self.spec.unlabelled, self.spec.labelled)
        rows = self._targets(*chosen)
        for hashes in self.study.sites_of(self.dataset, *chosen):
            yield self._drawn(rows[sha256] for sha256 in hashes if sha256 in rows)

    def _targets(self, *chosen: TargetSpec | None) -> dict[str, Sample]:
        rows: dict[str, Sample] = {}
        for target in (t for t in self.study.targets_of(self.dataset).values() if t.spec in chosen):
            for name, files in target.files.items():
                rows |= {r.sha256: r for r in self.table.images_of(name) if r.path in files}
        return rows

    def _drawn(self, rows: Iterable[Sample]) -> Subset:
        # The draw keeps the classes' proportions, so that the result suits a typical image.
        drawn = sorted(rows, key=lambda row: derive_seed("familiar", row.sha256))
        drawn = drawn[: max(MOST_IMAGES, 20 * len(self.table.classes))]
        if not drawn:
            raise UserError("The study's table does not list the run's target images.")
        packs, images = {name: self.open_pack(name) for name in {r.set for r in drawn}}, Shards([])
        for row in drawn:  # Images of different sets may have the same id.
            images.add(row.sha256, packs[row.set], row.id)
        examples = [Example(BASE, row._replace(id=row.sha256)) for row in drawn]
        return Subset(examples, self.table.classes, {BASE: images}, framing_of(self.spec))


def is_complete(familiarity: Familiarity | None, spec: FittedSpec) -> bool:
    """Return False if a run has no familiarity, or one from 0.3.0 that lacks its sites."""
    has_targets = bool(spec.unlabelled or spec.labelled)
    return familiarity is not None and bool(familiarity.sites) == has_targets


def fit_calibration(
    model: Classifier, images: RunImages, device: torch.device, stored: Features | None = None
) -> Calibration:
    val = images.validation()
    fitted_on = TARGET if images.spec.target_validation else SOURCE
    return calibrate(_outputs(model, val, device, stored)[0], _labels(val), fitted_on)


def fit_familiarity(
    model: Classifier, images: RunImages, device: torch.device, stored: Features | None = None
) -> Familiarity:
    train, val, sites = images.source("train"), images.source("val"), list(images.sites())
    on_train, on_val = (_outputs(model, subset, device, stored)[1] for subset in (train, val))
    familiarity = Familiarity.fit(on_train, _labels(train), on_val)
    for site in sites:
        logits, layers = _outputs(model, site, device, stored)
        clusters = [example.sample.cluster for example in site.examples]
        numbers = {name: number for number, name in enumerate(dict.fromkeys(clusters))}
        groups = torch.tensor([numbers[name] for name in clusters])
        # The predictions stand for the classes, as an unlabelled image's label must not be read.
        familiarity = familiarity.with_site(layers, logits.argmax(dim=1), groups)
    return familiarity


def _labels(images: Subset) -> Tensor:
    return torch.tensor(list(map(images.label, images.examples)))


def _outputs(
    model: Classifier, images: Subset, device: torch.device, stored: Features | None
) -> tuple[Tensor, Layers]:
    """Return the images' logits and features. With `stored` features, only the head is run."""
    channels_last(model.eval(), device)
    if stored:
        features = stored.of([example.sample for example in images.examples])
        return model.head_on(features.to(device)).cpu(), [features]
    with with_layers(model, images.size) as run:
        batches = images.in_order(inference_batch_size(device), device)
        logits, layers = zip(*(run(batch.to(device).images) for batch in batches), strict=True)
    return torch.cat(logits).cpu(), [torch.cat(layer) for layer in zip(*layers, strict=True)]
