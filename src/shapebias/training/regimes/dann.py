"""Domain-adversarial training, or DANN (Ganin et al., 2016)."""

import math
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from shapebias.data.loading.batches import Batch
from shapebias.spec.registry.regimes import DOMAINS
from shapebias.spec.specs import RunSpec
from shapebias.training.regimes.regime import Losses, TrainingRun
from shapebias.training.regimes.supervised import Mixed

HIDDEN_WIDTHS = {"linear": (), "mlp": (1024, 1024)}


class ReverseGradient(torch.autograd.Function):
    """Pass features on unchanged, and multiply their gradient by `-strength` on the way back."""

    @staticmethod
    def forward(context: Any, features: Tensor, strength: float) -> Tensor:
        context.strength = strength
        return features.view_as(features)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return -context.strength * gradient, None


class Dann(Mixed):
    """Train features from which a second head cannot tell original images from stylized ones.

    `dann_lambda` scales the reversed gradient and not the loss. Otherwise the second head's own
    gradient would be far smaller than its weight decay, and it would learn nothing.
    """

    title, caption = "DANN", "domain-adversarial training"

    def before_training(self, run: TrainingRun) -> None:
        spec = run.spec
        assert spec.setting.dann_lambda is not None
        widths = [run.model.width, *HIDDEN_WIDTHS[spec.dann_head]]
        self.head = nn.Sequential()
        for inputs, outputs in pairwise(widths):
            self.head.extend([nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs), nn.ReLU()])
        self.head.append(nn.Linear(widths[-1], len(DOMAINS)))
        self.strength = self.full_strength = spec.setting.dann_lambda
        self.ramp = spec.dann_ramp

    def prepare_batch(self, batch: Batch, progress: float) -> Batch:
        if self.ramp:  # This equals Ganin's schedule, 2 / (1 + exp(-10 p)) - 1.
            self.strength = self.full_strength * math.tanh(5 * progress)
        return batch

    def batch_loss(self, batch: Batch, logits: Tensor, features: Tensor) -> Losses:
        domain_logits = self.head(ReverseGradient.apply(features, self.strength))
        loss = cross_entropy(domain_logits, batch.domains)
        accuracy = 100 * (domain_logits.argmax(dim=1) == batch.domains).float().mean()
        return loss, {"domain_loss": loss, "domain_accuracy": accuracy}

    @classmethod
    def methods_text(cls, spec: RunSpec) -> list[str]:
        head = "linear" if spec.dann_head == "linear" else "three-layer"
        strength = "rose from 0 towards lambda" if spec.dann_ramp else "was lambda"
        return [
            *super().methods_text(spec),
            f"added a {head} domain classifier behind a gradient reversal (Ganin et al., 2016), "
            f"whose strength {strength}",
        ]


class TargetDann(Dann):
    """Train features from which a second head cannot tell source images from real target images."""

    caption = "domain-adversarial training on unlabelled target images"

    @classmethod
    def methods_text(cls, spec: RunSpec) -> list[str]:
        _, adversary = super().methods_text(spec)
        return ["drew as many target images as original images for each batch", adversary]
