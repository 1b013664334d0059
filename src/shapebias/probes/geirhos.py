"""The shape bias of an ImageNet classifier, by the protocol of Geirhos et al. (2019).

`imagenet_classes.json` holds their assignment of 207 ImageNet classes to 16 categories, as
published in bethgelab/model-vs-human.
"""

import json
import re
from importlib.resources import files
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from matplotlib.figure import Figure

from shapebias.data.images import UnreadableImage
from shapebias.data.tensors import stack, to_unit, whole_picture
from shapebias.data.trees import Tree
from shapebias.devices import channels_last
from shapebias.errors import UserError, some
from shapebias.evaluation.statistics import wilson
from shapebias.files import atomic
from shapebias.jobs.weights import default_weights
from shapebias.parallel import batched
from shapebias.report.figures import COLOURS
from shapebias.report.probes import FEW_HITS
from shapebias.training import models
from shapebias.weights import load_all, read_state

CATEGORIES = json.loads((files("shapebias.probes") / "imagenet_classes.json").read_bytes())
STIMULUS = re.compile(r"(?:.*/)?([a-z]+)/\1\d+-([a-z]+)\d+\.\w+")
SIZE, CLASSES = 224, 1000
INSTEAD = (
    "The standard measure needs ImageNet's 1,000 classes. For a model with your own classes, "
    "add `probes: [cue_conflict]` to its study file."
)


def find_trials(tree: Tree) -> dict[str, tuple[str, str]]:
    """The shape and the texture of each image in which the two differ."""
    matches = {name: STIMULUS.fullmatch(name) for name in tree.images}
    cues = {
        name: (m[1], m[2]) for name, m in matches.items() if m and {*m.groups()} <= {*CATEGORIES}
    }
    if others := matches.keys() - cues.keys():
        raise UserError(
            f"{tree.root}: {some(others)} is not named like a stimulus, as in cat/cat1-bear2.png."
        )
    if not (trials := {name: pair for name, pair in cues.items() if pair[0] != pair[1]}):
        raise UserError(f"{tree.root} has no image whose two cues differ.")
    return trials


def imagenet_classifier(name: str, weights: Path | None) -> models.Classifier:
    if Path(name).exists():
        raise UserError(f"{name} is a file or a trained run, not a model's name. {INSTEAD}")
    models.check_name(name)
    if not weights and (count := models.published_classes(name)) != CLASSES:
        raise UserError(f"{name} has {count:,} classes. {INSTEAD}")
    model = models.Classifier(name, CLASSES, models.expected_normalisation(name))
    state = read_state(weights or default_weights(name, "--weights"))
    if (count := len(state.get(f"{model.head_name}.weight", range(CLASSES)))) != CLASSES:
        raise UserError(f"{weights} has {count:,} classes. {INSTEAD}")
    load_all(model.net, state, name)
    return model.eval()


@torch.no_grad()
def measure(
    model: models.Classifier, tree: Tree, trials: dict[str, tuple[str, str]], device: torch.device
) -> dict[str, Any]:
    channels_last(model, device)
    rows = []
    for batch in batched(tree.read(trials), 16):
        images = []
        for name, read in batch:
            try:
                images.append(whole_picture(read(), SIZE))
            except UnreadableImage as error:
                raise UserError(f"{tree.root / name}: {error}") from error
        chances = model(to_unit(stack(images), device))[0].softmax(dim=1)
        scores = torch.stack([chances[:, members].mean(1) for members in CATEGORIES.values()], 1)
        for (name, _), number in zip(batch, scores.argmax(1).tolist(), strict=True):
            rows.append((*trials[name], list(CATEGORIES)[number]))
    frame = pd.DataFrame(rows, columns=["form", "texture", "answer"])
    categories = {name: _count(part) for name, part in frame.groupby("form")}
    return _count(frame) | {"categories": categories}


def _count(frame: pd.DataFrame) -> dict[str, Any]:
    shape, texture = (int((frame.answer == frame[cue]).sum()) for cue in ("form", "texture"))
    hits = shape + texture
    estimate = [100 * share for share in wilson(shape / hits, hits)[:3]] if hits else [None] * 3
    counts = {
        "shape_hits": shape,
        "texture_hits": texture,
        "n": len(frame),
        "few_hits": hits < FEW_HITS,
    }
    return dict(zip(("shape_bias", "low", "high"), estimate, strict=True)) | counts


def text(result: dict[str, Any]) -> str:
    counts = "{shape_hits} shape hits and {texture_hits} texture hits in {n} images".format(
        **result
    )
    if result["shape_bias"] is None:
        return f"There is no shape bias to give: {counts}."
    line = "Shape bias {shape_bias:.1f}% (95% interval {low:.1f} to {high:.1f})".format(**result)
    return f"{line}: {counts}." + " That is too few hits to rely on." * result["few_hits"]


def draw(result: dict[str, Any], model: str, path: Path) -> None:
    scored = {
        name: row for name, row in result["categories"].items() if row["shape_bias"] is not None
    }
    names = sorted(scored, key=lambda name: scored[name]["shape_bias"])
    figure = Figure((5.5, 1.3 + 0.24 * len(names)), layout="constrained")
    axes = figure.subplots()
    for place, name in enumerate(names):
        axes.plot(
            [scored[name]["low"], scored[name]["high"]], [place] * 2, color=COLOURS[0], lw=0.8
        )
        axes.plot(scored[name]["shape_bias"], place, "o", color=COLOURS[0], clip_on=False)
    if names:
        axes.axvline(result["shape_bias"], color="0.4", lw=0.8, ls="--", label="all categories")
        axes.legend(loc="lower right", frameon=False)
    labels = ["{} ({shape_hits} : {texture_hits})".format(name, **scored[name]) for name in names]
    axes.set_yticks(range(len(names)), labels)
    axes.set(xlim=(0, 100), xlabel="Shape bias in %, with 95% intervals", title=model)
    axes.set_ylabel("Shape (shape hits : texture hits)")
    if path.suffix not in (".png", ".pdf", ".svg"):
        raise UserError(f"{path} should end in .png, .pdf or .svg.")
    with atomic(path) as temporary:
        figure.savefig(temporary, format=path.suffix[1:], dpi=150)
