"""A run's progress, and the files that show it."""

import time
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
from torch import Tensor

from shapebias.common.files import write_json, write_text
from shapebias.spec import records
from shapebias.spec.specs import RunSpec


@dataclass
class Progress:
    """What a checkpoint holds of a run. It needs no random state, as each step derives its seed."""

    history: list[dict[str, float]] = field(default_factory=list)
    step: int = 0  # within the current epoch
    sums: dict[str, Tensor] = field(default_factory=dict)  # of metrics, over this epoch's images
    best_epoch: int = 0
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    diverged: bool = False
    updates: int = 0
    images: int = 0
    seconds: float = 0.0
    waiting: float = 0.0  # the part of `seconds` spent waiting for batches
    # For each job of the run: where it kept the images, whether it used CUDA graphs, and why.
    paths: list[dict[str, str | int]] = field(default_factory=list)

    def write_history(self, folder: Path) -> None:
        text = pd.DataFrame(self.history).to_csv(index=False, na_rep="nan")
        write_text(folder / records.HISTORY, text)

    def write_live(self, folder: Path, spec: RunSpec, steps: int, until: int) -> None:
        """Write the epoch, the speed, and the time until early stopping, for `status`."""
        last = min(until, self.best_epoch + spec.patience)
        left = max(0, (last - len(self.history)) * steps - self.step)
        best = self.history[self.best_epoch - 1]["val_top1"] if self.best_epoch else None
        live = {
            "format": records.RECORD_FORMAT,
            "epoch": len(self.history) + bool(self.step),
            "max_epochs": until,
            "best_val_top1": best,
            "images_per_second": round(self.images / self.seconds, 1),
            "seconds_left": round(left * self.seconds / self.updates),
            "written": round(time.time()),
        }
        write_json(folder / records.LIVE, live)
