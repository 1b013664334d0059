"""This training method learns from a teacher's outputs on unlabelled target images."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity

from shapebias.data.loading.batches import Batch
from shapebias.spec.specs import RunSpec, Views
from shapebias.training.regimes.frozen import HOW_FITTED
from shapebias.training.regimes.regime import Losses, TrainingRun
from shapebias.training.regimes.view_mix import ViewMix, listed_views, mix_of

AGREEMENT = "teacher_agreement"


class Adapt(ViewMix):
    """Learn the source's labels, a teacher's predictions on the target, and its features on both.

    This is knowledge distillation. The teacher is a linear head on a large frozen network. Its
    outputs are computed before training, so a step runs only the student.
    """

    title, caption = "Adapt", "learning from a teacher on unlabelled target images"

    def before_training(self, run: TrainingRun) -> None:
        assert run.teaching
        self.mix, self.anchor, self.teaching = mix_of(run), run.spec.anchor, run.teaching
        self.projection = nn.Linear(run.model.width, run.teaching.features.shape[1])

    def batch_loss(self, batch: Batch, logits: Tensor, features: Tensor) -> Losses:
        anchors, wanted = (
            table[batch.places].to(logits.device, non_blocking=True) for table in self.teaching
        )
        is_target = wanted.sum(dim=1)
        loss = -(wanted * logits.log_softmax(dim=1)).sum() / is_target.sum()
        agrees = is_target * torch.eq(logits.argmax(dim=1), wanted.argmax(dim=1))
        distance = 1 - cosine_similarity(self.projection(features), anchors).mean()
        means = {"teacher_loss": loss, AGREEMENT: 100 * agrees.sum() / is_target.sum()}
        return loss + self.anchor * distance, means | {"anchor_distance": distance}

    @classmethod
    def caption_for(cls, regime: str, views: Views | None) -> str:
        return cls.caption

    @classmethod
    def methods_text(cls, spec: RunSpec) -> list[str]:
        assert spec.features
        return [
            "learnt from a teacher (Hinton et al., 2015) on unlabelled target images, of which "
            "each batch had as many as labelled ones. The teacher was "
            f"{spec.features.model.architecture}, frozen, at {spec.features.size} px, with "
            f"{HOW_FITTED}. Its logits were corrected for the shift between the domains, without "
            "target labels. The loss was the cross-entropy with the source's labels, plus that "
            f"with the teacher's sharpened predictions on the target, plus {spec.anchor:g} times "
            "the cosine distance between the teacher's centred features and a linear map of the "
            "student's",
            f"saw the images {listed_views(spec.views)}",
        ]
