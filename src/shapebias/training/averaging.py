"""A moving average of a network's weights, which is validated and saved in the network's place."""

import copy

import torch

from shapebias.models.classifier import Classifier

MEMORY = 5  # The last fifth of the updates counts most, however long the run turns out to be.


class Average:
    """The polynomial-decay average of Shamir and Zhang (2013), batch-norm statistics included."""

    def __init__(self, model: Classifier) -> None:
        self.model = copy.deepcopy(model)
        self._own, self._followed = (
            [value for value in each.state_dict().values() if value.is_floating_point()]
            for each in (self.model, model)
        )

    def update(self, updates: int) -> None:
        torch._foreach_lerp_(self._own, self._followed, MEMORY / (updates + MEMORY - 1))
