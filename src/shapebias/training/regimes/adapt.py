"""This training method learns from a teacher's outputs on unlabelled target images."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity

from shapebias.data.loading.batches import Batch
from shapebias.spec.specs import RunSpec, Views
from shapebias.training.frozen.teacher import TEMPERATURE
from shapebias.training.regimes.frozen import HOW_FITTED
from shapebias.training.regimes.regime import Losses, TrainingRun
from shapebias.training.regimes.view_mix import ViewMix, listed_views, mix_of

AGREEMENT = "teacher_agreement"


class Adapt(ViewMix):
    """Learn the source's labels, a teacher's predictions on the target, and its features on both.

    This is knowledge distillation. The teacher is a linear head on a large frozen network. Its
    outputs are computed before training, so a step runs only the student. Where the teacher is
    inconsistent, the student learns from its own sharpened predictions instead.
    """

    title, caption = "Adapt", "learning from a teacher on unlabelled target images"

    log_shares: Tensor

    def before_training(self, run: TrainingRun) -> None:
        assert run.teaching
        self.mix, self.anchor, self.teaching = mix_of(run), run.spec.anchor, run.teaching
        self.projection = nn.Linear(run.model.width, run.teaching.features.shape[1])
        # Each class gets one more image, so that a class that the teacher never predicts can occur.
        counts = run.teaching.probabilities.sum(dim=0) + 1
        self.register_buffer("log_shares", (counts / counts.sum()).log(), persistent=False)

    def batch_loss(self, batch: Batch, logits: Tensor, features: Tensor) -> Losses:
        anchors, taught, trust = (
            table[batch.places].to(logits.device, non_blocking=True) for table in self.teaching
        )
        is_target = taught.sum(dim=1)
        # The student's own predictions are centred, or one class would soon take every image.
        centred = logits.detach() - is_target @ logits.detach() / is_target.sum()
        own = is_target[:, None] * (centred / TEMPERATURE + self.log_shares).softmax(dim=1)
        wanted = own.lerp(taught, trust[:, None])
        loss = -(wanted * logits.log_softmax(dim=1)).sum() / is_target.sum()
        agrees = trust * torch.eq(logits.argmax(dim=1), taught.argmax(dim=1))
        distance = 1 - cosine_similarity(self.projection(features), anchors).mean()
        means = {"target_loss": loss, AGREEMENT: 100 * agrees.sum() / trust.sum().clamp_min(1e-6)}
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
            "with pseudo-labels on the target (the teacher's sharpened predictions as far as they "
            "agreed between similar images, and otherwise the student's own), plus "
            f"{spec.anchor:g} times "
            "the cosine distance between the teacher's centred features and a linear map of the "
            "student's",
            f"saw the images {listed_views(spec.views)}",
        ]
