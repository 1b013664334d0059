"""The regime that runs a user's own `Regime`, from the copy of its source in the run's spec."""

import sys
import types
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from shapebias.common.errors import UserError, first_line
from shapebias.common.hashing import digest
from shapebias.spec.specs import OwnRegimeSpec, RunSpec
from shapebias.training.regimes.regime import Losses, Regime, TrainingRun

if TYPE_CHECKING:
    from shapebias.data.loading.batches import Batch


def load_regime(spec: OwnRegimeSpec) -> Regime:
    module = sys.modules["own_regime"] = types.ModuleType("own_regime")
    try:
        exec(compile(spec.source, f"<the file of {spec.name}>", "exec"), vars(module))
        kind = getattr(module, spec.name, None)
        if isinstance(kind, type) and issubclass(kind, Regime):
            return kind()
    except Exception as error:  # The user's code may raise anything.
        raise UserError(f"Loading failed: {type(error).__name__}: {first_line(error)}") from error
    raise UserError(f"The regime's file has no subclass of shapebias.Regime named {spec.name}.")


def _one_number(value: Tensor | float, name: str, device: torch.device) -> Tensor:
    number = torch.as_tensor(value, device=device)
    if number.numel() != 1:
        raise UserError(
            f"The regime's `batch_loss` must return one number for {name}, such as a mean, but "
            f"returned the shape {tuple(number.shape)}."
        )
    return number.reshape(())


class Own(Regime):
    def before_training(self, run: TrainingRun) -> None:
        assert run.spec.own_regime
        self.regime = load_regime(run.spec.own_regime)
        self.regime.before_training(run)
        self.changes_network = self.regime.changes_network

    def prepare_batch(self, batch: "Batch", progress: float) -> "Batch":
        return self.regime.prepare_batch(batch, progress)

    def batch_loss(self, batch: "Batch", logits: Tensor, features: Tensor) -> Losses:
        result = self.regime.batch_loss(batch, logits, features)
        match result:
            case (loss, dict(means)):
                loss = _one_number(loss, "its term", features.device)
                means = {
                    n: _one_number(mean, repr(n), features.device) for n, mean in means.items()
                }
                return loss, {"regime_loss": loss, **means}
        raise UserError(
            "The regime's `batch_loss` must return a term and a dict of values to log, as in "
            "`return term, {}`."
        )

    @classmethod
    def methods_text(cls, spec: RunSpec) -> list[str]:
        own = spec.own_regime
        assert own
        phrases = [f"used our own regime {own.name} (digest {digest(own.source)[:8]})"]
        if spec.unlabelled or spec.labelled:
            phrases.append("drew as many target images as original images for each batch")
        return phrases
