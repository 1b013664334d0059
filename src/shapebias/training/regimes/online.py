"""The regimes that stylize part of each batch, with a new painting and strength per image."""

import torch

from shapebias.data.loading.batches import Batch
from shapebias.spec.registry.regimes import DOMAINS, STYLIZED
from shapebias.spec.specs import RunSpec
from shapebias.training.regimes.dann import Dann
from shapebias.training.regimes.regime import TrainingRun
from shapebias.training.regimes.supervised import Base
from shapebias.training.regimes.views.basic import Stylized


class Online(Base):
    title, caption = "Online", "stylizing during training"

    def before_training(self, run: TrainingRun) -> None:
        super().before_training(run)
        self.view = Stylized(run.spec, run.style_source)

    def prepare_batch(self, batch: Batch, progress: float) -> Batch:
        # The batch is shuffled, so its first images are a random share of it.
        if count := int(self.view.online.share * len(batch.images) + torch.rand(())):
            batch.images[:count] = self.view(batch.images[:count])
            batch.domains[:count] = DOMAINS.index(STYLIZED)
        return super().prepare_batch(batch, progress)

    @classmethod
    def methods_text(cls, spec: RunSpec) -> list[str]:
        assert spec.online
        _, *others = super().methods_text(spec)
        return [f"stylized {spec.online.share * 100:g}% of each batch anew", *others]


class OnlineDann(Online, Dann):
    title, caption = "Online DANN", "domain-adversarial training with online stylization"
