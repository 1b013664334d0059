"""A trained model's predictions on a study's test sets, on a probe's images and on new files."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import nn

from shapebias.common.errors import UserError
from shapebias.common.hardware.devices import channels_last, inference_batch_size
from shapebias.common.parallel import batched
from shapebias.data.io.images import UnreadableImage, decode
from shapebias.data.io.shards import Shards
from shapebias.data.io.trees import ReadFile
from shapebias.data.loading.batches import Batch, Subset
from shapebias.data.transforms.tensors import stack, tensor_map, to_unit
from shapebias.evaluation.probes.cues import heat_maps
from shapebias.evaluation.probes.cues.evidence import conflict_classes, prediction_rows
from shapebias.evaluation.probes.stimuli import CLEAN, SWAPPED, Stimulus, read_stimuli
from shapebias.models.classifier import Classifier
from shapebias.models.familiarity import Familiarity, with_layers
from shapebias.models.trained import TrainedModel
from shapebias.spec import records
from shapebias.training.frozen.features import Features
from shapebias.training.scores import score, score_batch


def predict_subset(
    model: nn.Module,
    test: Subset,
    batch_size: int,
    device: torch.device,
    stored: Features | None = None,
    temperature: float = 1,
) -> pd.DataFrame:
    """Predict a split's images. With a frozen model's `stored` features, only its head is run."""
    if stored:
        assert isinstance(model, Classifier)
        features = stored.of([example.sample for example in test.examples])
        labels = torch.tensor(list(map(test.label, test.examples)))
        logits = model.head_on(features.to(device)).cpu()
        scores = score_batch(logits, Batch(features, labels, torch.zeros_like(labels)))
    else:
        scores = score(model, test.in_order(batch_size, device), device)
    scores = scores._replace(logits=scores.logits.double() / temperature)
    if not scores.confidence.isfinite().all():
        raise UserError("The selected model gives NaN on some test images.")
    columns = {
        "path": [example.sample.path for example in test.examples],
        "test_set": [example.domain for example in test.examples],
        "label": [example.sample.label for example in test.examples],
        "predicted": [test.classes[number] for number in scores.predicted.tolist()],
        "confidence": scores.confidence.double().round(decimals=6).tolist(),
        "rank": scores.rank.tolist(),
        "unit": [example.sample.cluster for example in test.examples],
    }
    return pd.DataFrame(columns).join(probability_columns(scores.logits, test.classes))


def probability_columns(logits: torch.Tensor, classes: Sequence[str]) -> pd.DataFrame:
    """Return each class's probability, rounded for a CSV file.

    A fixed number of decimals would tie all confident predictions, and so lower the AUROC. Each
    probability keeps six significant digits instead, and the largest is 1 minus the others.
    """
    exact = logits.double().softmax(dim=1).numpy()
    rounded = np.array([[float(f"{value:.6g}") for value in row] for row in exact.tolist()])
    largest = np.arange(len(exact)), exact.argmax(axis=1)
    rounded[largest] = 0
    rounded[largest] = (1 - rounded.sum(axis=1)).round(15)
    return pd.DataFrame(rounded, columns=[records.PROBABILITY + name for name in classes])


class Prediction(NamedTuple):
    path: Path
    predicted: str
    confidence: float
    is_unfamiliar: bool | None
    probabilities: dict[str, float]  # The keys are the columns `p_<class>`.


def predict_files(
    model: TrainedModel,
    files: Iterable[tuple[Path, ReadFile]],
    device: torch.device,
    rejected: dict[Path, str],
    familiarity: Familiarity | None,
) -> Iterator[Prediction]:
    """Yield the prediction for each 8-bit image file, and add unreadable ones to `rejected`."""

    def load(file: tuple[Path, ReadFile]) -> tuple[Path, torch.Tensor] | None:
        path, read = file
        try:
            return path, model.preprocessing.framing(read())
        except UnreadableImage as error:
            rejected[path] = str(error)
            return None

    channels_last(model, device)
    with with_layers(model.classifier, model.size) as run:
        for batch in batched(filter(None, tensor_map(load, files)), inference_batch_size(device)):
            paths, images = zip(*batch, strict=True)
            logits, layers = run(to_unit(stack(images), device))
            logits = logits.cpu().double() / model.temperature
            best = logits.softmax(dim=1).max(dim=1)
            flags: list[bool | None] = [None] * len(paths)
            if familiarity:
                flags = familiarity.is_unfamiliar(layers).tolist()
            labels = [model.classes[number] for number in best.indices.tolist()]
            every = probability_columns(logits, model.classes).to_dict("records")
            yield from map(Prediction, paths, labels, best.values.tolist(), flags, every)


@torch.no_grad()
def stimulus_rows(
    model: nn.Module,
    classes: Sequence[str],
    items: Sequence[Stimulus],
    images: torch.Tensor,
    in_conflicts: Sequence[str] = (),
    mapped: Collection[str] = (),
) -> list[dict[str, Any]]:
    """Predict a batch of images in 0..1. Clean ones with a path in `mapped` get a heat map."""
    rows = prediction_rows(items, model(images)[0].float().cpu().numpy(), classes, in_conflicts)
    for row, item, image in zip(rows, items, images, strict=True):
        if item.condition == CLEAN and item.path in mapped:
            row[heat_maps.HEAT] = heat_maps.heat_map(model, image)
    return rows


def predict_stimuli(
    model: nn.Module, classes: Sequence[str], entry: Path, device: torch.device
) -> pd.DataFrame:
    """Predict each image in a probe's cache entry."""
    items, shards = read_stimuli(entry), Shards([entry])
    batches, rows = list(batched(items, inference_batch_size(device))), []
    in_conflicts = conflict_classes(items, classes)
    mapped = heat_maps.chosen_paths((i.path, i.label) for i in items if i.condition == SWAPPED)
    decoded = tensor_map(lambda batch: stack(decode(shards[i.key]) for i in batch), batches)
    for batch, images in zip(batches, decoded, strict=True):
        rows += stimulus_rows(model, classes, batch, to_unit(images, device), in_conflicts, mapped)
    return pd.DataFrame(rows)
