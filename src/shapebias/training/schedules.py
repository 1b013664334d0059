"""Learning-rate schedules."""

import math

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, MultiStepLR, ReduceLROnPlateau

from shapebias.spec.specs import RunSpec


class Milestones:
    """Multiplies the rates by `gamma` after fixed epochs."""

    def __init__(self, optimizer: Optimizer, spec: RunSpec) -> None:
        self.scheduler: LRScheduler = MultiStepLR(optimizer, spec.milestones, spec.setting.gamma)

    def before_step(self, done: float) -> None:
        """Set the rates, given the share of `max_epochs` that is done."""

    def after_epoch(self, val_top1: float) -> None:
        self.scheduler.step()


class Plateau(Milestones):
    """Multiplies the rates by `gamma` when the validation score stalls."""

    def __init__(self, optimizer: Optimizer, spec: RunSpec) -> None:
        assert spec.plateau_epochs
        gamma, patience = spec.setting.gamma, spec.plateau_epochs - 1
        if gamma < 1:
            self.scheduler = ReduceLROnPlateau(optimizer, "max", gamma, patience, 0, eps=0)
        else:  # PyTorch's plateau scheduler rejects a factor of 1.
            super().__init__(optimizer, spec)

    def after_epoch(self, val_top1: float) -> None:
        if isinstance(self.scheduler, ReduceLROnPlateau):
            self.scheduler.step(val_top1)
        else:
            super().after_epoch(val_top1)


class Cosine(Milestones):
    """Raises the rates linearly, then lowers them along a cosine to zero at `max_epochs`."""

    def __init__(self, optimizer: Optimizer, spec: RunSpec) -> None:
        super().__init__(optimizer, spec)  # It has no milestones, but records each `initial_lr`.
        assert spec.warmup_epochs is not None
        self.warmup = min(spec.warmup_epochs / spec.max_epochs, 0.5)

    def before_step(self, done: float) -> None:
        if done < self.warmup:
            factor = 0.01 + 0.99 * done / self.warmup
        else:
            factor = (1 + math.cos(math.pi * (done - self.warmup) / (1 - self.warmup))) / 2
        for group in self.scheduler.optimizer.param_groups:
            group["lr"] = factor * group["initial_lr"]
