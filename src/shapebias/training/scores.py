"""A model's loss and rank of the true class on each image, and accuracies from those."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from shapebias.data.loading.batches import Batch
from shapebias.spec.registry.regimes import DOMAINS


class Scores(NamedTuple):
    loss: Tensor
    rank: Tensor  # of the true class, from 1
    predicted: Tensor
    logits: Tensor
    domain: Tensor
    label: Tensor

    @property
    def confidence(self) -> Tensor:
        return self.logits.softmax(dim=1).amax(dim=1)

    def summary(self) -> dict[str, float]:
        each = {name: self.rank[self.domain == number] for number, name in enumerate(DOMAINS)}
        return {
            "loss": self.loss.double().mean().item(),
            "top1": _percent(self.rank == 1),
            "top5": _percent(self.rank <= 5),
            **{f"{name}_top1": _percent(ranks == 1) for name, ranks in each.items() if len(ranks)},
        }

    def balanced(self) -> float:
        each = [_percent(self.rank[self.label == label] == 1) for label in self.label.unique()]
        return sum(each) / len(each)


def _percent(hits: Tensor) -> float:
    return 100 * int(hits.sum()) / len(hits)


def score_batch(logits: Tensor, batch: Batch) -> Scores:
    # Break ties by class order. SqueezeNet's last ReLU can make all logits 0, which must not count
    # as a correct prediction for every class.
    order = logits.argsort(dim=1, descending=True, stable=True)
    return Scores(
        loss=cross_entropy(logits, batch.labels, reduction="none"),
        rank=(order == batch.labels[:, None]).int().argmax(dim=1) + 1,
        predicted=order[:, 0],
        logits=logits,
        domain=batch.domains,
        label=batch.labels,
    )


@torch.no_grad()
def score(
    model: torch.nn.Module,
    batches: Iterable[Batch],
    device: torch.device,
    between_batches: Callable[[], None] = lambda: None,
    show: Callable[[Tensor], Tensor] = lambda images: images,
) -> Scores:
    """Score a model on each image, as transformed by `show`."""
    model.eval()
    parts = []
    for batch in batches:
        between_batches()
        batch = batch.to(device)
        parts.append(score_batch(model(show(batch.images))[0], batch))
    return Scores(*(torch.cat(column).cpu() for column in zip(*parts, strict=True)))
