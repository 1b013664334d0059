"""How the learning rates change during a run."""

import math
from typing import Any

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, MultiStepLR, ReduceLROnPlateau

from shapebias.spec.specs import RunSpec


class Milestones:
    """Both rates decay by gamma after set epochs. The other schedules build on this one."""

    def __init__(self, optimizer: Optimizer, spec: RunSpec) -> None:
        self.scheduler: LRScheduler = MultiStepLR(optimizer, spec.milestones, spec.setting.gamma)

    def before_step(self, done: float) -> None:
        """With the share of the epoch limit that is done."""

    def after_epoch(self, val_top1: float) -> None:
        self.scheduler.step()

    def state_dict(self) -> dict[str, Any]:
        return self.scheduler.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.scheduler.load_state_dict(state)


class Plateau(Milestones):
    """They decay when validation has not improved for some epochs."""

    def __init__(self, optimizer: Optimizer, spec: RunSpec) -> None:
        assert spec.plateau_epochs
        if (gamma := spec.setting.gamma) < 1:
            self.scheduler = ReduceLROnPlateau(
                optimizer, "max", gamma, spec.plateau_epochs - 1, 0, eps=0
            )
        else:  # PyTorch refuses a factor of 1
            super().__init__(optimizer, spec)

    def after_epoch(self, val_top1: float) -> None:
        if isinstance(self.scheduler, ReduceLROnPlateau):
            self.scheduler.step(val_top1)
        else:
            super().after_epoch(val_top1)


class Cosine(Milestones):
    """They rise in a line from near zero, and then fall to zero at the epoch limit."""

    def __init__(self, optimizer: Optimizer, spec: RunSpec) -> None:
        super().__init__(optimizer, spec)  # with no milestones; it notes each `initial_lr`
        assert spec.warmup_epochs is not None
        self.warmup = min(spec.warmup_epochs / spec.max_epochs, 0.5)

    def before_step(self, done: float) -> None:
        if done < self.warmup:
            factor = 0.01 + 0.99 * done / self.warmup
        else:
            factor = (1 + math.cos(math.pi * (done - self.warmup) / (1 - self.warmup))) / 2
        for group in self.scheduler.optimizer.param_groups:
            group["lr"] = factor * group["initial_lr"]
