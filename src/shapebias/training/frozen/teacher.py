"""Turns the head of `frozen_adapt` into the targets that a student learns."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from shapebias.data.loading.batches import NO_LABEL
from shapebias.training.frozen.adapted import Adapted, Target

NEIGHBOURS = 5


class Teaching(NamedTuple):
    """The teacher's outputs: a row for each source image, then for each target image."""

    features: Tensor
    probabilities: Tensor  # zero for a source image, and one-hot for a labelled target
    trust: Tensor  # from 0 to 1


def teach(teacher: Adapted, source: Tensor, target: Target) -> Teaching:
    """Return what a student should learn, given the teacher's features of its training images."""
    # What all the images of a site share says nothing about their classes, so it is removed.
    centred = target.features.clone()
    for site in target.sites.unique():
        centred[target.sites == site] -= target.features[target.sites == site].mean(dim=0)
    features = normalize(torch.cat([source - source.mean(dim=0), centred]))
    probabilities = teacher.head(target.features).softmax(dim=1)
    classes, is_known = probabilities.shape[1], target.labels != NO_LABEL
    probabilities[is_known] = one_hot(target.labels[is_known], classes).float()
    trust = consistency(features[len(source) :], probabilities.argmax(dim=1))
    if teacher.held_out is not None:  # A site's own labels say more, where it has some.
        is_right = teacher.held_out.argmax(dim=1) == target.labels[is_known]
        sites = target.sites[is_known]
        for site in sites.unique():
            accuracy = is_right[sites == site].float().mean()
            trust[target.sites == site] = (classes * accuracy - 1) / (classes - 1)
    trust = trust.clamp_min(0).masked_fill(is_known, 1)
    padded = (
        torch.cat([rows.new_zeros(len(source), *rows.shape[1:]), rows]).cpu()
        for rows in (probabilities, trust)
    )
    return Teaching(features.cpu(), *padded)


def consistency(features: Tensor, labels: Tensor) -> Tensor:
    """Return how well each pseudo-label agrees with its neighbours', from 0 (chance) to 1 (all).

    A teacher that has not learnt the target's classes is often confident, but seldom consistent.
    `features` must have unit length.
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
