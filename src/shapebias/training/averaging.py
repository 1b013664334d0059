"""This module keeps a moving average of a network's weights during training.

The averaged network is the one that is validated and saved.
"""

import copy

import torch

from shapebias.models.classifier import Classifier

MEMORY = 5  # The last fifth of the updates counts most, however long the run turns out to be.


class Average:
    """Keep a moving average of a network's weights, in which recent training steps count most.

    This is the polynomial-decay average of Shamir and Zhang (2013). The running statistics of the
    batch norms are averaged too.
    """

    def __init__(self, model: Classifier) -> None:
        self.model = copy.deepcopy(model)
        self._own, self._followed = (
            [value for value in each.state_dict().values() if value.is_floating_point()]
            for each in (self.model, model)
        )

    def update(self, updates: int) -> None:
        torch._foreach_lerp_(self._own, self._followed, MEMORY / (updates + MEMORY - 1))
