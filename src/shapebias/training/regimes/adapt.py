"""A student that learns from target images: from their labels, a teacher, and an edited source."""

import logging
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity

from shapebias.common.grouping import group_by
from shapebias.common.hashing import derive_seed
from shapebias.data.loading.batches import NO_LABEL, Batch, Example
from shapebias.data.shortcuts.shifts import ESTIMATE_IMAGES, estimate_shift
from shapebias.data.transforms.edits import Edit
from shapebias.data.transforms.tensors import stack
from shapebias.spec.registry.regimes import BASE
from shapebias.spec.specs import RunSpec, Views
from shapebias.training.regimes.frozen import adapted_head
from shapebias.training.regimes.regime import Losses, TrainingRun
from shapebias.training.regimes.view_mix import ViewMix, apply_mix, listed_views, mix_of

AGREEMENT = "teacher_agreement"
TEMPERATURE = 0.5  # Dividing the student's own logits by this sharpens them.
EDITED_SHARE = 0.5  # of the source images in a batch

log = logging.getLogger(__name__)


class Adapt(ViewMix):
    """Learn all the labels, a teacher's predictions on the other images, and its features on all.

    The teacher is `frozen_adapt`. Its outputs are computed before training, so a step runs only the
    student. As far as the teacher is not trusted, the student learns its own sharpened predictions.
    """

    title, caption = "Adapt", "learning from target images and a teacher"

    log_shares: Tensor

    def before_training(self, run: TrainingRun) -> None:
        assert run.teaching
        self.mix, self.anchor, self.teaching = mix_of(run), run.spec.anchor, run.teaching
        self.projection = nn.Linear(run.model.width, run.teaching.features.shape[1])
        # Each class gets one more image, so that a class that the teacher never predicts can occur.
        counts = run.teaching.probabilities.sum(dim=0) + 1
        self.register_buffer("log_shares", (counts / counts.sum()).log(), persistent=False)
        self.is_source = torch.tensor([example.domain == BASE for example in run.train.examples])
        edits = edits_to_sites(run)
        self.edits = [(Edit(), 1 - EDITED_SHARE), *((e, EDITED_SHARE / len(edits)) for e in edits)]

    def prepare_batch(self, batch: Batch, progress: float) -> Batch:
        # The source images come first. Counting them on the CPU spares a wait for the device.
        count = int(self.is_source[batch.places].sum())
        images = batch.images.clone()
        images[:count] = apply_mix(self.edits, images[:count])
        return super().prepare_batch(batch._replace(images=images), progress)

    def batch_loss(self, batch: Batch, logits: Tensor, features: Tensor) -> Losses:
        anchors, taught, trust = (
            table[batch.places].to(logits.device, non_blocking=True) for table in self.teaching
        )
        is_unlabelled = (batch.labels == NO_LABEL).float()
        shares = is_unlabelled / is_unlabelled.sum().clamp_min(1)
        # The student's own predictions are centred, or one class would soon take every image.
        centred = logits.detach() - shares @ logits.detach()
        own = (centred / TEMPERATURE + self.log_shares).softmax(dim=1)
        wanted = own.lerp(taught, trust[:, None])
        loss = -shares @ (wanted * logits.log_softmax(dim=1)).sum(dim=1)
        agrees = trust * torch.eq(logits.argmax(dim=1), taught.argmax(dim=1))
        distance = 1 - cosine_similarity(self.projection(features), anchors).mean()
        means = {"target_loss": loss, AGREEMENT: 100 * agrees.sum() / trust.sum().clamp_min(1e-6)}
        return loss + self.anchor * distance, means | {"anchor_distance": distance}

    @classmethod
    def caption_for(cls, regime: str, views: Views | None) -> str:
        return cls.caption

    @classmethod
    def methods_text(cls, spec: RunSpec) -> list[str]:
        names = " and ".join(features.model.architecture for features in spec.backbones)
        if spec.recipe == 1:
            return [f"distilled {names} on unlabelled target images, as in release 0.3"]
        half = ""
        if spec.labelled and spec.unlabelled:
            half = " At least half of those target images had a label."
        loss = "The loss was the cross-entropy with all labels, plus "
        if spec.unlabelled:
            trust = "similar images got the same one"
            if spec.labelled:
                trust = "its cross-validated accuracy on the target labels was above chance"
            loss += (
                "that with pseudo-labels on any unlabelled images (the teacher's prediction as far "
                f"as {trust}, and otherwise the student's own), plus "
            )
        return [
            "distilled a teacher (Hinton et al., 2015), with as many target images as source "
            f"images in each batch.{half} The teacher was {names}, with {adapted_head(spec)}. "
            f"{loss}{spec.anchor:g} times the cosine distance between the teacher's centred "
            "features and a linear map of the student's",
            f"edited {EDITED_SHARE:.0%} of the source images to match a target site's colours, "
            "scale and sharpness, which we estimated without labels",
            f"showed {listed_views(spec.views)}",
        ]


def edits_to_sites(run: TrainingRun) -> list[Edit]:
    """Return, for each site, the edit that makes the source look most like it."""
    train = run.train

    def pixels(examples: Sequence[Example]) -> Tensor:
        drawn = sorted(examples, key=lambda e: derive_seed(run.spec.seed, "edit", e.sample.id))
        return stack([train.framing(train.data(example)) for example in drawn[:ESTIMATE_IMAGES]])

    source = pixels([e for e in train.examples if e.domain == BASE])
    sites = group_by((e for e in train.examples if e.domain != BASE), lambda e: e.site)
    edits = []
    for site in sorted(sites):
        edit = estimate_shift(source, pixels(sites[site]), train.framing.shape).edit
        log.info("Edit to site %d: %s", site + 1, edit)
        edits.append(edit.to(run.model.mean.device))
    return edits
