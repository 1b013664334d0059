"""This module gives a user's own model the interface of a model that a study trained."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from shapebias.models.given.classes import map_classes, read_class_file
from shapebias.models.given.model import GivenModel
from shapebias.models.given.sources import open_given
from shapebias.spec.config.given import Given


class GivenClassifier(nn.Module):
    """This wrapper runs a user's model on images of any size, for the classes of one dataset."""

    def __init__(
        self,
        model: GivenModel,
        classes: Sequence[str],
        listed: Sequence[str] | None,
        device: torch.device,
    ) -> None:
        """Match the model's outputs to the dataset's classes.

        `listed` holds the class name of each output, if the user supplied such a list.
        """
        super().__init__()
        if model.for_classes:
            names = listed or sorted(classes)
            model = replace(model, network=model.for_classes(names), classes=names)
        self.model, self.device = model, device
        self.classes = map_classes(model, classes, listed, device)

    @classmethod
    def open(cls, given: Given, classes: Sequence[str], device: torch.device) -> Self:
        """Load a model that was trained elsewhere, as listed under `given` in a study's config."""
        listed = read_class_file(given.classes) if given.classes else None
        return cls(open_given(given, device), classes, listed, device)

    def forward(self, images: Tensor) -> tuple[Tensor, None]:
        """Return the logits of the dataset's classes, and None in place of the features."""
        if images.shape[2:] != (shape := self.model.preprocessing.framing.shape):
            images = interpolate(images, shape, mode="bilinear", antialias=True)
        images = images.clamp(0, 1)  # Resizing and averaging can exceed 1 by a rounding error.
        return self.classes.choices(self.model.logits(images)).to(images.device), None

    def lines(self) -> list[str]:
        """Describe the weights, the preprocessing and the classes, for the user to check."""
        model, classes = self.model, self.classes
        subset = f" of the model's {classes.count:,} outputs" * (
            classes.count > len(classes.outputs)
        )
        return [
            *model.preprocessing.lines(),
            f"Classes: {len(classes.outputs):,}{subset}, {classes.origin}",
            *model.notes,
            *["Output: the probability of the second class"] * model.gives_probability,
        ]
