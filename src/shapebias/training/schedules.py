"""These schedules change the learning rates during a training run."""

import math
from typing import Any

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, MultiStepLR, ReduceLROnPlateau

from shapebias.spec.specs import RunSpec


class Milestones:
    """Multiply the backbone's and the classifier's learning rates by `gamma` after fixed epochs.

    The other learning rate schedules are subclasses of this one.
    """

    def __init__(self, optimizer: Optimizer, spec: RunSpec) -> None:
        self.scheduler: LRScheduler = MultiStepLR(optimizer, spec.milestones, spec.setting.gamma)

    def before_step(self, done: float) -> None:
        """Update the learning rates before a training step.

        `done` is the fraction of the maximum number of epochs that has been done, from 0 to 1.
        """

    def after_epoch(self, val_top1: float) -> None:
        self.scheduler.step()

    def state_dict(self) -> dict[str, Any]:
        return self.scheduler.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.scheduler.load_state_dict(state)


class Plateau(Milestones):
    """Multiply the learning rates by gamma when validation accuracy stalls for some epochs."""

    def __init__(self, optimizer: Optimizer, spec: RunSpec) -> None:
        assert spec.plateau_epochs
        if (gamma := spec.setting.gamma) < 1:
            self.scheduler = ReduceLROnPlateau(
                optimizer, "max", gamma, spec.plateau_epochs - 1, 0, eps=0
            )
        else:  # PyTorch's plateau scheduler rejects a factor of 1.
            super().__init__(optimizer, spec)

    def after_epoch(self, val_top1: float) -> None:
        if isinstance(self.scheduler, ReduceLROnPlateau):
            self.scheduler.step(val_top1)
        else:
            super().after_epoch(val_top1)


class Cosine(Milestones):
    """Raise the learning rates linearly at first, then lower them along a cosine curve.

    They reach zero at the maximum number of epochs.
    """

    def __init__(self, optimizer: Optimizer, spec: RunSpec) -> None:
        # This has no milestones, but it records each `initial_lr`.
        super().__init__(optimizer, spec)
        assert spec.warmup_epochs is not None
        self.warmup = min(spec.warmup_epochs / spec.max_epochs, 0.5)

    def before_step(self, done: float) -> None:
        if done < self.warmup:
            factor = 0.01 + 0.99 * done / self.warmup
        else:
            factor = (1 + math.cos(math.pi * (done - self.warmup) / (1 - self.warmup))) / 2
        for group in self.scheduler.optimizer.param_groups:
            group["lr"] = factor * group["initial_lr"]
