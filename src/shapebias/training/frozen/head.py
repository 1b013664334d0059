"""The head of `frozen`: a logistic regression, with an L2 penalty chosen on validation data.

For CLIP it can start from the class names' embeddings, and the penalty then pulls it back to them.
"""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from shapebias.data.loading.batches import Batch
from shapebias.models.calibration import best_scale
from shapebias.training.scores import Scores, score_batch

# Each penalty multiplies half the squared weights, and is added to the sum of the images' losses.
PENALTIES = (10, 1, 0.1, 0.01, 0.001)
# A stronger penalty, and a start from the names, both help on shifted images, which validation on
# the source cannot show. They are preferred unless they cost more than this many points.
PENALTY_MAY_COST, NAMES_MAY_COST = 1, 2
CLIP_SCALE = 100  # CLIP multiplies its cosine similarities by this to get logits.
MAX_ITERATIONS = 200


class Labelled(NamedTuple):
    features: Tensor
    labels: Tensor


class Head(NamedTuple):
    weight: Tensor
    bias: Tensor
    penalty: float
    from_names: bool

    def __call__(self, features: Tensor) -> Tensor:
        return features @ self.weight.T + self.bias

    def scaled(self, factor: float) -> "Head":
        return self._replace(weight=factor * self.weight, bias=factor * self.bias)

    def scores(self, images: Labelled) -> Scores:
        batch = Batch(images.features, images.labels, torch.zeros_like(images.labels))
        return score_batch(self(images.features), batch)


def fit_head(
    train: Labelled,
    val: Labelled,
    classes: int,
    names: Tensor | None = None,
    class_weights: bool = False,
    select_by: str = "top1",
) -> Head:
    """Return the chosen head, calibrated. `names` has CLIP's embedding of each class name."""

    def accuracy(head: Head) -> float:
        scores = head.scores(val)
        return scores.balanced() if select_by == "balanced" else scores.summary()["top1"]

    def near_best(start: Tensor, least: float = 0) -> tuple[Head | None, float]:
        heads = [(head, accuracy(head)) for head in _fitted(train, start, class_weights)]
        best = max(score for _, score in heads)
        least = max(least, best - PENALTY_MAY_COST)
        return next((head for head, score in heads if score >= least), None), best

    head, best = near_best(train.features.new_zeros(classes, train.features.shape[1]))
    if names is not None:
        head = near_best(CLIP_SCALE * names, best - NAMES_MAY_COST)[0] or head
    assert head
    # A strong penalty makes a head far less confident than it is accurate.
    return head.scaled(best_scale(head(val.features), val.labels))


def _fitted(train: Labelled, start: Tensor, class_weights: bool) -> Iterator[Head]:
    """Yield a head for each penalty, from the strongest to the weakest."""
    # One scale for all images gives the penalty the same meaning for every backbone. Unlike scaling
    # each image to unit length, it keeps the head linear, so any library can load the model.
    mean, scale = train.features.mean(dim=0), train.features.norm(dim=1).mean().clamp_min(1e-12)
    features, count = (train.features - mean) / scale, len(train.labels)
    counts = train.labels.bincount(minlength=len(start)).clamp_min(1)
    weights = 1 / counts if class_weights else None
    change, bias = torch.zeros_like(start), start.new_zeros(len(start))

    def minimise(penalty: float) -> None:
        optimizer = torch.optim.LBFGS(
            [change.requires_grad_(), bias.requires_grad_()],
            max_iter=MAX_ITERATIONS,
            history_size=10,
            line_search_fn="strong_wolfe",
        )

        def loss() -> Tensor:
            optimizer.zero_grad()
            fit = cross_entropy(features @ (start + change).T + bias, train.labels, weights)
            total = count * fit + penalty / 2 * change.square().sum()
            total.backward()
            return total.detach()

        optimizer.step(loss)

    for penalty in PENALTIES:
        minimise(penalty)
        weight = (start + change.detach()) / scale
        yield Head(weight, bias.detach() - weight @ mean, penalty, bool(start.any()))
