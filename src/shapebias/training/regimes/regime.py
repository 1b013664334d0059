"""This module defines `Regime`, the interface between the training loop and a training method."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor, nn

from shapebias.common.errors import UserError
from shapebias.spec.registry.regimes import KINDS
from shapebias.spec.specs import RunSpec, Views

if TYPE_CHECKING:  # The report reads the regimes' text, and should not wait for these imports.
    from shapebias.data.loading.batches import Batch, Subset
    from shapebias.models.classifier import Classifier
    from shapebias.style.bank import StyleSource

Losses = tuple[Tensor, dict[str, Tensor]]


class TrainingRun(NamedTuple):
    """This record gives a regime the settings, the model and the training set of its run."""

    spec: RunSpec
    model: "Classifier"
    train: "Subset"
    style_source: "StyleSource | None" = None  # Only a regime that stylizes online gets one.


class Regime(nn.Module):
    """A regime is a way of training. This base class is plain training with cross-entropy.

    Most subclasses override only `transform`, `loss` or both. A regime's own parameters train at
    the classifier's learning rate, and are checkpointed. PyTorch's generator is seeded before each
    step, so a run resumes exactly if its regime draws all random numbers from there.
    """

    title = ""  # Tables and figures show this name for a built-in regime.
    caption = "training with a custom regime"  # This completes "Test accuracy after ...".
    # Set this if the regime adds hooks to the model, which CUDA graphs cannot capture.
    changes_network = False

    def transform(self, images: Tensor) -> Tensor:
        """Return the images to train on, given an augmented (N, 3, H, W) batch of RGB in 0..1."""
        return images

    def loss(self, features: Tensor, labels: Tensor) -> Tensor:
        """Return a term to add to the cross-entropy, from the pooled features and class indices."""
        return features.new_zeros(())

    def before_training(self, run: TrainingRun) -> None:
        """Set up the regime. The model still has its initial weights, even when a run resumes."""

    def prepare_batch(self, batch: "Batch", progress: float) -> "Batch":
        """Return the batch to train on. `progress` rises from 0 to 1 at the epoch limit."""
        images = self.transform(batch.images)
        if not isinstance(images, Tensor) or images.shape != batch.images.shape:
            raise UserError("The regime's `transform` must return a tensor of its input's shape.")
        return batch._replace(images=images)

    def batch_loss(self, batch: "Batch", logits: Tensor, features: Tensor) -> Losses:
        """Return a term to add to the cross-entropy, and batch means to log in `history.csv`."""
        loss = torch.as_tensor(self.loss(features, batch.labels), device=features.device)
        if loss.ndim:
            raise UserError("The regime's `loss` must return one number, such as a mean.")
        return loss, {}

    @classmethod
    def check_model(cls, model: "Classifier", size: int) -> None:
        """Raise a `UserError` if this regime cannot train the model at this image size."""

    @classmethod
    def caption_for(cls, regime: str, views: Views | None) -> str:
        """Return the words that describe this regime and its views in a table's caption."""
        return cls.caption

    @classmethod
    def methods_text(cls, spec: RunSpec) -> list[str]:
        """Return phrases for the report's methods section. Each completes "The runs ..."."""
        return [f"used {cls.caption}"]


def regime_class(name: str) -> type[Regime]:
    """Return the class of a regime that the table in `spec/registry/regimes.py` lists."""
    found: type[Regime] = resolve_name(f"shapebias.training.regimes.{KINDS[name].class_path}")
    return found


def caption_of(name: str, views: Views | None) -> str:
    """Return the words that describe a regime with these views, such as "mixed training"."""
    return regime_class(name).caption_for(name, views)
