"""The tables of optimisers and learning-rate schedules."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class OptimizerKind:
    title: str  # The report's methods section shows this.
    maker: str  # The optimiser's class, which takes parameter groups and `weight_decay`.
    options: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class ScheduleKind:
    key: str  # Its key under `train:`. A run's spec sets only that of its own schedule.
    maker: str  # The schedule's class, relative to `shapebias.training`.
    sentence: str  # The report's methods section shows this, with the key's value in place of {}.
    uses_gamma: bool = True


OPTIMIZERS = {
    "adam": OptimizerKind("Adam (Kingma and Ba, 2015)", "torch.optim:Adam", {"fused": True}),
    "adamw": OptimizerKind(
        "AdamW (Loshchilov and Hutter, 2019)", "torch.optim:AdamW", {"fused": True}
    ),
    "sgd": OptimizerKind("SGD with a momentum of 0.9", "torch.optim:SGD", {"momentum": 0.9}),
}
SCHEDULES = {
    "milestones": ScheduleKind("milestones", "schedules:Milestones", "after epoch {}"),
    "plateau": ScheduleKind(
        "plateau_epochs", "schedules:Plateau", "after {} epochs without improvement"
    ),
    "cosine": ScheduleKind(
        "warmup_epochs", "schedules:Cosine", "along a cosine, after {} epochs of warm-up", False
    ),
}
