"""An ImageNet classifier's shape bias, as Geirhos et al. (2019) measure it."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from shapebias.common.errors import UserError, first_few
from shapebias.common.parallel import batched
from shapebias.data.io.images import UnreadableImage
from shapebias.data.io.trees import Tree
from shapebias.data.transforms.tensors import decode_and_squash, stack, to_unit
from shapebias.evaluation.statistics import FEW_HITS, proportion
from shapebias.models import classifier
from shapebias.models.given.checkpoints import with_weights
from shapebias.models.given.classes import CATEGORIES, CLASSES
from shapebias.models.given.model import GivenModel
from shapebias.models.libraries import library_of
from shapebias.models.published import default_weights

STIMULUS = re.compile(r"(?:.*/)?([a-z]+)/\1\d+-([a-z]+)\d+\.\w+")
SOURCES = re.compile(r"([a-z]+\d+)-([a-z]+\d+)\.\w+$")  # The images that gave shape and texture.
SIZE = 224
USE_AUDIT = (
    "The standard measure needs ImageNet's 1,000 classes. For a model with your own classes, "
    "use `shapebias audit`."
)


def find_trials(tree: Tree) -> dict[str, tuple[str, str]]:
    """Return the shape category and the texture category of each image in which the two differ."""
    matches = {name: STIMULUS.fullmatch(name) for name in tree.images}
    cues = {
        name: (m[1], m[2]) for name, m in matches.items() if m and {*m.groups()} <= {*CATEGORIES}
    }
    if others := matches.keys() - cues.keys():
        raise UserError(
            f"{tree.root}: {first_few(others)} is not named like a stimulus, as in "
            "cat/cat1-bear2.png."
        )
    trials = {name: (shape, texture) for name, (shape, texture) in cues.items() if shape != texture}
    if not trials:
        raise UserError(f"{tree.root} has no image whose shape and texture differ in class.")
    return trials


def imagenet_classifier(name: str, weights: Path | None, device: torch.device) -> GivenModel:
    if Path(name).exists():
        raise UserError(f"{name} is a file or a trained run, not a model's name. {USE_AUDIT}")
    classifier.check_name(name)
    count = CLASSES if weights else library_of(name).published_classes()
    if count != CLASSES:
        raise UserError(f"{name} has {count:,} classes. {USE_AUDIT}")
    model = with_weights(name, weights or default_weights(name, "--weights"), device)
    count = model.logits(torch.zeros(1, 3, SIZE, SIZE, device=device)).shape[1]
    if count != CLASSES:
        raise UserError(f"{weights} has {count:,} classes. {USE_AUDIT}")
    return model


@torch.no_grad()
def measure(
    logits_of: Callable[[Tensor], Tensor],
    tree: Tree,
    trials: dict[str, tuple[str, str]],
    device: torch.device,
) -> dict[str, Any]:
    """Return the shape bias, overall and by shape category.

    An image's prediction is the category whose ImageNet classes have the highest mean probability.
    """
    rows = []
    for batch in batched(tree.read(trials), 16):
        images = []
        for name, read in batch:
            try:
                images.append(decode_and_squash(read(), SIZE))
            except UnreadableImage as error:
                raise UserError(f"{tree.root / name}: {error}") from error
        probs = logits_of(to_unit(stack(images), device)).softmax(dim=1)
        scores = torch.stack([probs[:, members].mean(1) for members in CATEGORIES.values()], 1)
        for (name, _), number in zip(batch, scores.argmax(1).tolist(), strict=True):
            rows.append((*trials[name], list(CATEGORIES)[number], *SOURCES.findall(name)[0]))
    frame = pd.DataFrame(rows, columns=["label", "texture", "predicted", "source", "donor"])
    categories = {name: _count(part) for name, part in frame.groupby("label")}
    return _count(frame) | {"categories": categories}


def _count(frame: pd.DataFrame) -> dict[str, Any]:
    hits = frame[(frame.predicted == frame.label) | (frame.predicted == frame.texture)]
    by_shape = (hits.predicted == hits.label).to_numpy(float)[None]
    result: dict[str, Any] = dict.fromkeys(("shape_bias", "low", "high"))
    if len(hits):  # The interval must allow for stimuli that share a shape or a texture.
        value, low, high, _ = proportion(by_shape, list(hits.source), donors=list(hits.donor))
        low, high = (0, 1) if math.isnan(low) else (low, high)
        result = {"shape_bias": 100 * value, "low": 100 * low, "high": 100 * high}
    result |= {"shape_hits": int(by_shape.sum()), "texture_hits": int((1 - by_shape).sum())}
    return result | {"n": len(frame), "few_hits": len(hits) < FEW_HITS}
