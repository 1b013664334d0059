"""The shape bias of an ImageNet classifier, by the protocol of Geirhos et al. (2019)."""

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
from shapebias.models.given.classes import CATEGORIES, CLASSES
from shapebias.models.given.model import GivenModel
from shapebias.models.given.sources import open_weights
from shapebias.models.libraries import library_of
from shapebias.models.published import default_weights

STIMULUS = re.compile(r"(?:.*/)?([a-z]+)/\1\d+-([a-z]+)\d+\.\w+")
SOURCES = re.compile(r"([a-z]+\d+)-([a-z]+\d+)\.\w+$")  # the images of the shape and the texture
SIZE = 224
INSTEAD = (
    "The standard measure needs ImageNet's 1,000 classes. For a model with your own classes, "
    "use `shapebias audit`."
)


def find_trials(tree: Tree) -> dict[str, tuple[str, str]]:
    """The shape and the texture of each image in which the two differ."""
    matches = {name: STIMULUS.fullmatch(name) for name in tree.images}
    cues = {
        name: (m[1], m[2]) for name, m in matches.items() if m and {*m.groups()} <= {*CATEGORIES}
    }
    if others := matches.keys() - cues.keys():
        raise UserError(
            f"{tree.root}: {first_few(others)} is not named like a stimulus, as in "
            "cat/cat1-bear2.png."
        )
    if not (trials := {name: pair for name, pair in cues.items() if pair[0] != pair[1]}):
        raise UserError(f"{tree.root} has no image whose two cues differ.")
    return trials


def imagenet_classifier(name: str, weights: Path | None, device: torch.device) -> GivenModel:
    """Open a torchvision or timm model, and refuse it unless it has ImageNet's classes."""
    if Path(name).exists():
        raise UserError(f"{name} is a file or a trained run, not a model's name. {INSTEAD}")
    classifier.check_name(name)
    if not weights and (count := library_of(name).published_classes()) != CLASSES:
        raise UserError(f"{name} has {count:,} classes. {INSTEAD}")
    model = open_weights(name, name, weights or default_weights(name, "--weights"), device)
    if (count := model.logits(torch.zeros(1, 3, SIZE, SIZE, device=device)).shape[1]) != CLASSES:
        raise UserError(f"{weights} has {count:,} classes. {INSTEAD}")
    return model


@torch.no_grad()
def measure(
    logits_of: Callable[[Tensor], Tensor],
    tree: Tree,
    trials: dict[str, tuple[str, str]],
    device: torch.device,
) -> dict[str, Any]:
    rows = []
    for batch in batched(tree.read(trials), 16):
        images = []
        for name, read in batch:
            try:
                images.append(decode_and_squash(read(), SIZE))
            except UnreadableImage as error:
                raise UserError(f"{tree.root / name}: {error}") from error
        chances = logits_of(to_unit(stack(images), device)).softmax(dim=1)
        scores = torch.stack([chances[:, members].mean(1) for members in CATEGORIES.values()], 1)
        for (name, _), number in zip(batch, scores.argmax(1).tolist(), strict=True):
            rows.append((*trials[name], list(CATEGORIES)[number], *SOURCES.findall(name)[0]))
    frame = pd.DataFrame(rows, columns=["form", "texture", "answer", "unit", "donor"])
    categories = {name: _count(part) for name, part in frame.groupby("form")}
    return _count(frame) | {"categories": categories}


def _count(frame: pd.DataFrame) -> dict[str, Any]:
    shape, texture = (int((frame.answer == frame[cue]).sum()) for cue in ("form", "texture"))
    hits = shape + texture
    estimate: list[float | None] = [None] * 3
    if hits:  # Each shape and each texture serves in many stimuli.
        own = frame[(frame.answer == frame.form) | (frame.answer == frame.texture)]
        values = (own.answer == own.form).to_numpy(float)[None]
        found = proportion(values, list(own.unit), donors=list(own.donor))
        ends = (0, 1) if math.isnan(found.low) else found[1:3]
        estimate = [100 * share for share in (found.value, *ends)]
    counts = {
        "shape_hits": shape,
        "texture_hits": texture,
        "n": len(frame),
        "few_hits": hits < FEW_HITS,
    }
    return dict(zip(("shape_bias", "low", "high"), estimate, strict=True)) | counts
