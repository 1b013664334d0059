"""This module turns a linear head on frozen features into the targets that a student learns."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from shapebias.training.frozen.head import Head, Labelled

TEMPERATURE = 0.5


class Teaching(NamedTuple):
    """This holds the teacher's outputs: a row for each source image, then for each target image."""

    features: Tensor
    probabilities: Tensor  # The rows of the source images are zero, since those have real labels.


def teach(head: Head, source: Labelled, target: Tensor) -> Teaching:
    """Return what a student should learn, given the teacher's features of both sets of images."""
    probabilities = pseudo_labels(head, source, target)
    unused = probabilities.new_zeros(len(source.labels), probabilities.shape[1])
    # What all the images of a domain share says nothing about their classes, so it is removed.
    features = torch.cat([each - each.mean(dim=0) for each in (source.features, target)])
    return Teaching(normalize(features).cpu(), torch.cat([unused, probabilities]).cpu())


def pseudo_labels(head: Head, source: Labelled, target: Tensor) -> Tensor:
    logits = head(target)
    return ((logits - logits.mean(dim=0)) / TEMPERATURE).softmax(dim=1)
