"""The optimisers, and the schedules of their rates."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class OptimizerKind:
    title: str  # for the methods text
    maker: str  # its class, which takes groups of parameters and `weight_decay`
    options: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class ScheduleKind:
    key: str  # its key under `train:`. A run's spec holds the key of its own schedule alone
    maker: str  # its class in `shapebias.training`
    sentence: str  # for the methods text, with {} for the key's value
    uses_gamma: bool = True


OPTIMIZERS = {
    "adam": OptimizerKind("Adam (Kingma and Ba, 2015)", "torch.optim:Adam", {"fused": True}),
    "adamw": OptimizerKind(
        "AdamW (Loshchilov and Hutter, 2019)", "torch.optim:AdamW", {"fused": True}
    ),
    "sgd": OptimizerKind("SGD with a momentum of 0.9", "torch.optim:SGD", {"momentum": 0.9}),
}
SCHEDULES = {
    "milestones": ScheduleKind("milestones", "schedules:Milestones", "at the epochs {}"),
    "plateau": ScheduleKind(
        "plateau_epochs", "schedules:Plateau", "after {} epochs without improvement"
    ),
    "cosine": ScheduleKind(
        "warmup_epochs", "schedules:Cosine", "along a cosine, after {} epochs of warm-up", False
    ),
}
