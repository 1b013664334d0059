"""What a regime adds to the class loss. The loop knows only this interface."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from shapebias.hashing import derive_seed
from shapebias.study.regimes import DOMAINS, REGIMES
from shapebias.study.specs import RunSpec


class Objective(nn.Module):
    """Adds nothing. A subclass's parameters train at the classifier's rate."""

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

    def __init__(self, width: int, strength: float) -> None:
        super().__init__()
        self.head = nn.Linear(width, len(DOMAINS))
        self.strength = strength

    def forward(self, features: Tensor, domains: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        logits = self.head(ReverseGradient.apply(features, self.strength))
        loss = cross_entropy(logits, domains)
        accuracy = 100 * (logits.argmax(dim=1) == domains).float().mean()
        return loss, {"domain_loss": loss, "domain_accuracy": accuracy}


def objective_for(spec: RunSpec, width: int) -> Objective:
    torch.manual_seed(derive_seed(spec.seed, "objective"))
    if REGIMES[spec.regime].adversarial:
        assert spec.setting.dann_lambda is not None
        return DomainAdversary(width, spec.setting.dann_lambda)
    return Objective()
