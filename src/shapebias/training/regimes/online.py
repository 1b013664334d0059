"""Stylizing a share of each batch, with a fresh painting and strength for every image."""

import torch

from shapebias.data.loading.batches import Batch
from shapebias.models.classifier import Classifier
from shapebias.spec.registry.regimes import DOMAINS, STYLIZED
from shapebias.spec.specs import RunSpec
from shapebias.style.bank import StyleSource
from shapebias.training.regimes.dann import DomainAdversary, Objective
from shapebias.training.regimes.views.basic import Stylized


class Online(Objective):
    def __init__(self, spec: RunSpec, model: Classifier, style_source: StyleSource | None) -> None:
        super().__init__(spec, model, style_source)
        self.view = Stylized(spec, style_source)

    def prepare(self, batch: Batch, done: float) -> Batch:
        """The batch is shuffled, so its first images are a random share."""
        if count := int(self.view.online.share * len(batch.images) + torch.rand(())):
            batch.images[:count] = self.view(batch.images[:count])
            batch.domains[:count] = DOMAINS.index(STYLIZED)
        return super().prepare(batch, done)


class OnlineAdversary(Online, DomainAdversary):
    """The domain head learns to tell the images that were just stylized from the others."""
