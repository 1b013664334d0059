"""This module runs a trained model on a study's test sets, on probe images and on new files."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import nn

from shapebias.common.errors import UserError
from shapebias.common.hardware.devices import channels_last
from shapebias.common.parallel import batched
from shapebias.data.io.images import UnreadableImage, decode, read_file
from shapebias.data.io.shards import Shards
from shapebias.data.loading.batches import Subset
from shapebias.data.transforms.tensors import stack, tensor_map, to_unit
from shapebias.evaluation.probes.cues.evidence import conflict_classes, prediction_rows
from shapebias.evaluation.probes.stimuli import Stimulus, read_stimuli
from shapebias.models.trained import TrainedModel
from shapebias.training.scores import score

BATCH_SIZE = {"cpu": 8, "cuda": 64}  # On a CPU, a small batch stays in the cache and is faster.


def predict_subset(
    model: nn.Module, test: Subset, batch_size: int, device: torch.device
) -> pd.DataFrame:
    """Return a table with each test image's label, prediction, confidence and true-class rank."""
    scores = score(model, test.in_order(batch_size, device), device)
    if not scores.confidence.isfinite().all():
        raise UserError("The selected model gives NaN on some test images.")
    return pd.DataFrame(
        {
            "path": [example.sample.path for example in test.examples],
            "test_set": [example.domain for example in test.examples],
            "label": [example.sample.label for example in test.examples],
            "predicted": [test.classes[number] for number in scores.predicted.tolist()],
            "confidence": scores.confidence.double().round(decimals=6).tolist(),
            "rank": scores.rank.tolist(),
        }
    )


def predict_files(
    model: TrainedModel,
    files: Sequence[Path],
    device: torch.device,
    rejected: dict[Path, str],
) -> Iterator[tuple[Path, str, float]]:
    """Yield the path, predicted class and that class's probability for each readable image file.

    Unreadable files are added to `rejected` with the reason.
    """

    def load(path: Path) -> tuple[Path, torch.Tensor] | None:
        try:
            return path, model.preprocessing.pixels(read_file(path))
        except UnreadableImage as error:
            rejected[path] = str(error)
            return None

    channels_last(model, device)
    for batch in batched(filter(None, tensor_map(load, files)), BATCH_SIZE[device.type]):
        paths, images = zip(*batch, strict=True)
        with torch.no_grad():
            best = model(to_unit(stack(images), device)).softmax(dim=1).max(dim=1)
        labels = [model.classes[number] for number in best.indices.tolist()]
        yield from zip(paths, labels, best.values.tolist(), strict=True)


@torch.no_grad()
def stimulus_rows(
    model: nn.Module,
    classes: Sequence[str],
    items: Sequence[Stimulus],
    images: torch.Tensor,
    in_conflicts: Sequence[str] = (),
) -> list[dict[str, Any]]:
    """Return a row with a model's prediction for each of a batch of probe images in 0..1."""
    return prediction_rows(items, model(images)[0].float().cpu().numpy(), classes, in_conflicts)


def predict_stimuli(
    model: nn.Module, classes: Sequence[str], entry: Path, device: torch.device
) -> pd.DataFrame:
    """Return a model's prediction for each image in a probe's cache entry."""
    items, shards = read_stimuli(entry), Shards([entry])
    batches, rows = list(batched(items, BATCH_SIZE[device.type])), []
    in_conflicts = conflict_classes(items, classes)
    decoded = tensor_map(lambda batch: stack(decode(shards[i.key]) for i in batch), batches)
    for batch, images in zip(batches, decoded, strict=True):
        rows += stimulus_rows(model, classes, batch, to_unit(images, device), in_conflicts)
    return pd.DataFrame(rows)
