"""This module lets a study's jobs evaluate a user's own model like one that the study trained."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from shapebias.models.given.classes import map_classes, read_class_file
from shapebias.models.given.sources import open_given
from shapebias.spec.config.given import Given


class GivenClassifier(nn.Module):
    """This wrapper runs a user's model on square images of any size, for the dataset's classes."""

    def __init__(self, given: Given, classes: Sequence[str], device: torch.device) -> None:
        super().__init__()
        self.model = open_given(given, device)
        listed = read_class_file(given.classes) if given.classes else None
        self.classes = map_classes(self.model, classes, listed, device)

    def forward(self, images: Tensor) -> tuple[Tensor, None]:
        """Return the logits of the dataset's classes, and None in place of the features."""
        if images.shape[2] != (size := self.model.preprocessing.framing.size):
            images = interpolate(images, size, mode="bilinear", antialias=True)
        return self.classes.choices(self.model.logits(images)).to(images.device), None
