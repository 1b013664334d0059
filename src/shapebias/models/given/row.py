"""A user's model, with the interface of a model that a study trained."""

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
    """Takes images of any size, and scores one dataset's classes."""

    def __init__(
        self,
        model: GivenModel,
        classes: Sequence[str],
        listed: Sequence[str] | None,
        device: torch.device,
    ) -> None:
        """`listed` holds the class of each output, if the user gave such a list."""
        super().__init__()
        if model.for_classes:
            names = listed or sorted(classes)
            model = replace(model, network=model.for_classes(names), classes=names)
        self.model, self.device = model, device
        self.classes = map_classes(model, classes, listed, device)

    @classmethod
    def open(cls, given: Given, classes: Sequence[str], device: torch.device) -> Self:
        listed = read_class_file(given.classes) if given.classes else None
        return cls(open_given(given, device), classes, listed, device)

    def forward(self, images: Tensor) -> tuple[Tensor, None]:
        """Return the logits of the dataset's classes, and None in place of the features."""
        shape = self.model.preprocessing.framing.shape
        if images.shape[2:] != shape:
            images = interpolate(images, shape, mode="bilinear", antialias=True)
        images = images.clamp(0, 1)  # Resizing and averaging can exceed 1 by a rounding error.
        return self.classes.choices(self.model.logits(images)).to(images.device), None

    def lines(self) -> list[str]:
        """Describe the weights, the preprocessing and the classes, for the user to check."""
        model, classes = self.model, self.classes
        subset = ""
        if classes.count > len(classes.outputs):
            subset = f" of the model's {classes.count:,} outputs"
        about_classes = f"Classes: {len(classes.outputs):,}{subset}, {classes.origin}"
        lines = [*model.preprocessing.lines(), about_classes, *model.notes]
        if model.gives_probability:
            lines.append("Output: the probability of the second class")
        return lines
