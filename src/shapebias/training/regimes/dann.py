"""What a regime does to a batch, and adds to the class loss. The loop knows only `Objective`."""

import math
from itertools import pairwise
from pkgutil import resolve_name
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from shapebias.common.hashing import derive_seed
from shapebias.data.loading.batches import Batch, Subset
from shapebias.models.classifier import Classifier
from shapebias.spec.registry.regimes import DOMAINS, KINDS
from shapebias.spec.specs import RunSpec
from shapebias.style.bank import StyleSource

MLP_WIDTH = 1024


class Objective(nn.Module):
    """Changes nothing. A subclass's parameters train at the classifier's rate.

    PyTorch's generator is seeded before each step, so a regime that draws from it resumes exactly.
    """

    changes_network = False  # whether it hooks into the model, whose step then cannot be replayed

    def __init__(self, spec: RunSpec, model: Classifier, style_source: StyleSource | None) -> None:
        super().__init__()

    def begin(self, model: Classifier, train: Subset) -> None:
        """Called while the model is still as it was pretrained, also when a run resumes."""

    def show(self, images: Tensor) -> Tensor:
        """Validation photos as this regime's own views."""
        return images

    def prepare(self, batch: Batch, done: float) -> Batch:
        """Called before each step, with the share of the epoch limit that is done."""
        return batch

    def forward(self, features: Tensor, domains: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """The extra loss, and batch means to show in the history."""
        return features.new_zeros(()), {}


class ReverseGradient(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, features: Tensor, strength: float) -> Tensor:
        context.strength = strength
        return features.view_as(features)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return -context.strength * gradient, None


class DomainAdversary(Objective):
    """Lambda acts in the reversal. In the loss, the head's gradient would drown in weight decay."""

    def __init__(self, spec: RunSpec, model: Classifier, style_source: StyleSource | None) -> None:
        super().__init__(spec, model, style_source)
        assert spec.setting.dann_lambda is not None
        widths = [model.width, *([MLP_WIDTH] * 2 if spec.dann_head == "mlp" else [])]
        self.head = nn.Sequential()
        for inputs, outputs in pairwise(widths):
            self.head.extend([nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs), nn.ReLU()])
        self.head.append(nn.Linear(widths[-1], len(DOMAINS)))
        self.strength = self.full_strength = spec.setting.dann_lambda
        self.ramp = spec.dann_ramp

    def prepare(self, batch: Batch, done: float) -> Batch:
        if self.ramp:  # Ganin's 2 / (1 + exp(-10 p)) - 1
            self.strength = self.full_strength * math.tanh(5 * done)
        return super().prepare(batch, done)

    def forward(self, features: Tensor, domains: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        logits = self.head(ReverseGradient.apply(features, self.strength))
        loss = cross_entropy(logits, domains)
        accuracy = 100 * (logits.argmax(dim=1) == domains).float().mean()
        return loss, {"domain_loss": loss, "domain_accuracy": accuracy}


def objective_for(spec: RunSpec, model: Classifier, style_source: StyleSource | None) -> Objective:
    kind: type[Objective] = resolve_name(
        f"shapebias.training.regimes.{KINDS[spec.regime].objective}"
    )
    torch.manual_seed(derive_seed(spec.seed, "objective"))
    return kind(spec, model, style_source)
