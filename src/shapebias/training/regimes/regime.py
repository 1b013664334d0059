"""This module defines `Regime`, the interface between the training loop and a training method."""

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
    """This gives a training method the settings, model and training set of the current run."""

    spec: RunSpec
    model: "Classifier"
    train: "Subset"
    style_source: "StyleSource | None" = None  # Only a regime that stylizes online gets one.
    teaching: "Teaching | None" = None  # Only a regime that has a teacher gets its outputs.


class Regime(nn.Module):
    """A `Regime` is a training method. This base class is plain training with cross-entropy.

    Most subclasses override only `transform`, `loss` or both. Any parameters that a subclass adds
    are trained at the classifier's learning rate, and are saved in checkpoints. PyTorch's random
    generator is seeded before each step. So an interrupted run resumes exactly, provided that the
    subclass draws all its random numbers from that generator.
    """

    title = ""  # Tables and figures show this name for a built-in regime.
    caption = "training with a custom regime"  # This completes "Test accuracy after ...".
    # Set this if the regime adds hooks to the model, which CUDA graphs cannot capture.
    changes_network = False

    def transform(self, images: Tensor) -> Tensor:
        """Return the images to train on, given a batch of augmented images.

        Input and output have the shape (N, 3, H, W), and hold RGB values from 0 to 1.
        """
        return images

    def loss(self, features: Tensor, labels: Tensor) -> Tensor:
        """Return a term to add to the cross-entropy, from the pooled features and class indices."""
        return features.new_zeros(())

    def before_training(self, run: TrainingRun) -> None:
        """Set up the training method before the first step.

        At this point the model has its initial weights, even if the run resumes from a checkpoint.
        """

    def prepare_batch(self, batch: "Batch", progress: float) -> "Batch":
        """Return the batch to train on, after any changes that the training method makes to it.

        `progress` is the fraction of the maximum number of epochs that has been done, from 0 to 1.
        """
        images = self.transform(batch.images)
        if not isinstance(images, Tensor) or images.shape != batch.images.shape:
            raise UserError("The regime's `transform` must return a tensor of its input's shape.")
        return batch._replace(images=images)

    def batch_loss(self, batch: "Batch", logits: Tensor, features: Tensor) -> Losses:
        """Return a term to add to the cross-entropy, and metrics to log in `history.csv`.

        Each metric is a mean over the batch.
        """
        loss = torch.as_tensor(self.loss(features, batch.labels), device=features.device)
        if loss.ndim:
            raise UserError("The regime's `loss` must return one number, such as a mean.")
        return loss, {}

    @classmethod
    def check_model(cls, model: "Classifier", size: int) -> None:
        """Raise a `UserError` if this training method does not suit the model or image size."""

    @classmethod
    def caption_for(cls, regime: str, views: Views | None) -> str:
        """Return a phrase that describes this training method, for the caption of a results table.

        `views` lists the image transforms that the method was set to use, such as greyscale.
        """
        return cls.caption

    @classmethod
    def methods_text(cls, spec: Any) -> list[str]:
        """Return phrases that describe this training method, for the report's methods section.

        Each phrase completes the sentence "We ...".
        """
        return [f"used {cls.caption}"]


def regime_class(name: str) -> type[Regime]:
    """Return the class that implements a training method, given the method's name.

    The names are listed in `spec/registry/regimes.py`.
    """
    found: type[Regime] = resolve_name(f"shapebias.training.regimes.{KINDS[name].class_path}")
    return found


def caption_of(name: str, views: Views | None) -> str:
    """Return a phrase that describes the named training method, such as "mixed training".

    `views` lists the image transforms that the method was set to use, such as greyscale.
    """
    return regime_class(name).caption_for(name, views)
