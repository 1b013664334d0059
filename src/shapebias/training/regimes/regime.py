"""Regimes that users write, in a file beside their study."""

import sys
import types
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from shapebias.common.errors import UserError, first_line
from shapebias.data.loading.batches import Batch
from shapebias.spec.specs import OwnRegimeSpec, RunSpec
from shapebias.training.regimes.dann import Objective

if TYPE_CHECKING:
    from shapebias.models.classifier import Classifier
    from shapebias.style.bank import StyleSource


class Regime(nn.Module):
    """Subclass it, and override either method or both. It trains on the photos.

    Its own parameters train at the classifier's rate, and are checkpointed. Draw random numbers
    from PyTorch's generator, which is seeded before each step, and a run resumes exactly.
    """

    def transform(self, images: Tensor) -> Tensor:
        """What the network sees of an augmented batch: RGB in 0..1, as (N, 3, H, W)."""
        return images

    def loss(self, features: Tensor, labels: Tensor) -> Tensor:
        """What to add to the cross-entropy, from the pooled features and the class numbers."""
        return features.new_zeros(())


def load_regime(spec: OwnRegimeSpec) -> Regime:
    """From the text that the driver read, so that an edit changes no queued job."""
    module = sys.modules["own_regime"] = types.ModuleType("own_regime")
    try:
        exec(compile(spec.source, f"<the file of {spec.name}>", "exec"), vars(module))
        kind = getattr(module, spec.name, None)
        if isinstance(kind, type) and issubclass(kind, Regime):
            return kind()
    except Exception as error:  # whatever the user's code raises
        raise UserError(f"Its file fails: {type(error).__name__}: {first_line(error)}") from error
    raise UserError(f"Its file has no subclass of shapebias.Regime named {spec.name}.")


class OwnRegime(Objective):
    def __init__(
        self, spec: RunSpec, model: "Classifier", style_source: "StyleSource | None"
    ) -> None:
        super().__init__(spec, model, style_source)
        assert spec.own_regime
        self.regime = load_regime(spec.own_regime)

    def prepare(self, batch: Batch, done: float) -> Batch:
        images, self.labels = self.regime.transform(batch.images), batch.labels
        if not isinstance(images, Tensor) or images.shape != batch.images.shape:
            raise UserError("The regime's `transform` must return a tensor of its input's shape.")
        return batch._replace(images=images)

    def forward(self, features: Tensor, domains: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        loss = torch.as_tensor(self.regime.loss(features, self.labels), device=features.device)
        if loss.ndim:
            raise UserError("The regime's `loss` must return one number, such as a mean.")
        return loss, {"regime_loss": loss}
