"""`Regime`, the interface between the training loop and a way of training."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor, nn

from shapebias.common.errors import UserError
from shapebias.spec.registry.regimes import KINDS
from shapebias.spec.specs import RunSpec, Views

if TYPE_CHECKING:  # The report reads the regimes' text, and should not wait for these imports.
    from shapebias.data.loading.batches import Batch, Subset
    from shapebias.models.classifier import Classifier
    from shapebias.style.bank import StyleSource
    from shapebias.training.frozen.teacher import Teaching

Losses = tuple[Tensor, dict[str, Tensor]]


class TrainingRun(NamedTuple):
    spec: RunSpec
    model: "Classifier"
    train: "Subset"
    style_source: "StyleSource | None" = None  # Only a regime that stylizes online gets one.
    teaching: "Teaching | None" = None  # Only a regime that has a teacher gets its outputs.


class Regime(nn.Module):
    """Plain training with cross-entropy. Most subclasses override only `transform` or `loss`.

    A subclass's parameters are trained at the classifier's learning rate, and saved in checkpoints.
    A run resumes exactly if all random numbers come from PyTorch, which is seeded before each step.
    """

    title = ""  # Tables and figures show this name for a built-in regime.
    caption = "training with a custom regime"  # This completes "Test accuracy after ...".
    # Set this if the regime adds hooks to the model, which CUDA graphs cannot capture.
    changes_network = False

    def transform(self, images: Tensor) -> Tensor:
        """Change a batch of augmented images: RGB in 0..1, of shape (N, 3, H, W)."""
        return images

    def loss(self, features: Tensor, labels: Tensor) -> Tensor:
        """Return a term to add to the cross-entropy, from the pooled features and class indices."""
        return features.new_zeros(())

    def before_training(self, run: TrainingRun) -> None:
        """Prepare, while the model has its initial weights, even in a run that resumes."""

    def prepare_batch(self, batch: "Batch", progress: float) -> "Batch":
        """Return the batch to train on. `progress` goes from 0 to 1 over `max_epochs`."""
        images = self.transform(batch.images)
        if not isinstance(images, Tensor) or images.shape != batch.images.shape:
            raise UserError("The regime's `transform` must return a tensor of its input's shape.")
        return batch._replace(images=images)

    def batch_loss(self, batch: "Batch", logits: Tensor, features: Tensor) -> Losses:
        """Return a term to add to the cross-entropy, and means of the batch for `history.csv`."""
        loss = torch.as_tensor(self.loss(features, batch.labels), device=features.device)
        if loss.ndim:
            raise UserError("The regime's `loss` must return one number, such as a mean.")
        return loss, {}

    @classmethod
    def check_model(cls, model: "Classifier", size: int) -> None:
        """Raise a `UserError` if the regime does not suit this model or image size."""

    @classmethod
    def caption_for(cls, regime: str, views: Views | None) -> str:
        return cls.caption

    @classmethod
    def methods_text(cls, spec: Any) -> list[str]:
        """Return phrases for the report's methods section, which each complete "We ..."."""
        return [f"used {cls.caption}"]


def regime_class(name: str) -> type[Regime]:
    return resolve_name(f"shapebias.training.regimes.{KINDS[name].class_path}")


def caption_of(name: str, views: Views | None) -> str:
    return regime_class(name).caption_for(name, views)
