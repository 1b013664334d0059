"""A trained model's answers on a probe."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from shapebias.common.parallel import batched
from shapebias.data.io.images import decode
from shapebias.data.io.shards import Shards
from shapebias.data.loading.batches import Subset
from shapebias.data.transforms.tensors import stack, tensor_map, to_unit
from shapebias.evaluation.probes.cues.evidence import prediction_rows
from shapebias.evaluation.probes.stimuli import Stimulus, read_stimuli
from shapebias.models.classifier import Classifier
from shapebias.spec.registry.regimes import DOMAINS

BATCH_SIZE = 32
PENALTY = 1.0  # on the squared weights of the linear probe, against the summed loss


@torch.no_grad()
def answer(
    model: torch.nn.Module, classes: Sequence[str], entry: Path, device: torch.device
) -> pd.DataFrame:
    items, shards = read_stimuli(entry), Shards([entry])
    batches, rows = list(batched(items, BATCH_SIZE)), []
    pictures = tensor_map(lambda batch: stack(decode(shards[i.key]) for i in batch), batches)
    for batch, images in zip(batches, pictures, strict=True):
        logits = model(to_unit(images, device))[0]
        rows += prediction_rows(batch, logits.float().cpu().numpy(), classes)
    return pd.DataFrame(rows)


@torch.no_grad()
def _features(model: Classifier, subset: Subset) -> tuple[Tensor, Tensor]:
    device = model.mean.device
    parts = [
        (model(b.to(device).images)[1].cpu(), b.domains)
        for b in subset.in_order(BATCH_SIZE, device)
    ]
    features, domains = (torch.cat(column).double() for column in zip(*parts, strict=True))
    return features, domains


def separability(
    model: Classifier, train: Subset, test: Subset, group_ids: Mapping[str, str]
) -> pd.DataFrame:
    """Logistic regression on frozen features, fitted on training images and scored on test ones."""
    (features, domains), (unseen, _) = _features(model, train), _features(model, test)
    mean, std = features.mean(0), features.std(0) + 1e-3 * features.std() + 1e-12
    linear = torch.nn.Linear(features.shape[1], 1, dtype=torch.float64)
    for parameter in linear.parameters():
        torch.nn.init.zeros_(parameter)
    optimizer = torch.optim.LBFGS(linear.parameters(), max_iter=300, line_search_fn="strong_wolfe")
    scaled = (features - mean) / std

    def loss() -> Tensor:
        optimizer.zero_grad()
        fit = binary_cross_entropy_with_logits(linear(scaled)[:, 0], domains, reduction="sum")
        total = fit + PENALTY / 2 * linear.weight.square().sum()
        total.backward()
        return total

    optimizer.step(loss)
    said = (linear((unseen - mean) / std)[:, 0] > 0).tolist()
    items = [
        Stimulus("linear probe", sample.path, group_ids[sample.id], d)
        for d, sample in test.examples
    ]
    return pd.DataFrame(items).assign(predicted=[DOMAINS[stylized] for stylized in said])
