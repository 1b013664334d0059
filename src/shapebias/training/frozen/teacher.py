"""This module turns a linear head on frozen features into the targets that a student learns.

It uses no label of a target image, and does not assume that the target's classes are even.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from shapebias.training.frozen.head import Head, Labelled

TEMPERATURE = 0.5  # Dividing logits by this sharpens the predictions.
ROUNDS = 30
NEIGHBOURS = 5


class Teaching(NamedTuple):
    """This holds the teacher's outputs: a row for each source image, then for each target image."""

    features: Tensor
    probabilities: Tensor  # The rows of the source images are zero, since those have real labels.
    weights: Tensor  # This says how far each prediction is trusted, from 0 to 1.


def teach(head: Head, source: Labelled, target: Tensor) -> Teaching:
    """Return what a student should learn, given the teacher's features of both sets of images."""
    # What all the images of a domain share says nothing about their classes, so it is removed.
    centred = [normalize(each - each.mean(dim=0)) for each in (source.features, target)]
    probabilities = pseudo_labels(head, source, target)
    weights = consistency(centred[1], probabilities.argmax(dim=1))
    padded = (
        torch.cat([rows.new_zeros(len(source.labels), *rows.shape[1:]), rows]).cpu()
        for rows in (probabilities, weights)
    )
    return Teaching(torch.cat(centred).cpu(), *padded)


def pseudo_labels(head: Head, source: Labelled, target: Tensor) -> Tensor:
    """Return the head's sharpened predictions on target images, corrected for the domain shift.

    A shift adds nearly the same offset to every image's logits, so it favours some classes. But the
    mean logits also move if some classes are more common. The offset and the classes' shares are
    therefore estimated in turns, as in expectation maximisation, starting from even shares.
    """
    on_source, logits = (
        z - z.mean(dim=1, keepdim=True) for z in (head(source.features), head(target))
    )
    members = torch.nn.functional.one_hot(source.labels, logits.shape[1]).float()
    typical = normalize(members, p=1, dim=0).T @ on_source  # These are each class's mean logits.
    spreads = [(z - z.mean(dim=0)).norm(dim=1).mean() for z in (logits, on_source)]
    # Classes often lie closer together on shifted images.
    typical *= (spreads[0] / spreads[1].clamp_min(1e-12)).clamp_max(1)

    def corrected(shares: Tensor) -> Tensor:
        return ((logits - logits.mean(dim=0) + shares @ typical) / TEMPERATURE).softmax(dim=1)

    shares = torch.full_like(logits[0], 1 / logits.shape[1])
    for _ in range(ROUNDS):
        shares = corrected(shares).mean(dim=0)
    return corrected(shares)


def consistency(features: Tensor, labels: Tensor) -> Tensor:
    """Return how well each image's pseudo-label agrees with those of the most similar images.

    The result is 0 for agreement by chance, and 1 if all neighbours agree. A teacher that has not
    learnt the target's classes is often confident, but seldom consistent. `features` must have
    unit length.
    """
    count = min(NEIGHBOURS + 1, len(labels))
    nearest = torch.cat(
        [(part @ features.T).topk(count).indices[:, 1:] for part in features.split(512)]
    )
    others = labels.bincount()[labels] - 1
    agreeing = (labels[nearest] == labels[:, None]).sum(dim=1)
    # A rare class cannot fill all the neighbours' places.
    most, by_chance = others.clamp_max(count - 1), (count - 1) * others / (len(labels) - 1)
    return torch.where(most > by_chance, (agreeing - by_chance) / (most - by_chance), 1).clamp(0, 1)
