"""This module scores a `given` model (one trained elsewhere), and opens the model of any run."""

import logging
import time

import torch
from torch import nn

from shapebias import __version__
from shapebias.common.errors import UserError
from shapebias.common.hardware.devices import channels_last, choose_device, describe_device
from shapebias.data.loading.batches import Subset
from shapebias.data.transforms.framing import Framing
from shapebias.jobs import inputs
from shapebias.models.given.row import GivenClassifier
from shapebias.models.trained import framing_of, load_trained
from shapebias.spec import records
from shapebias.spec.registry.regimes import BASE
from shapebias.study.inputs.weights import identify_given
from shapebias.study.stages.train import Run, ScoreGiven
from shapebias.training.scores import score

# An accuracy is near chance if it is less than this fraction of the way from chance to 100%.
NEAR_CHANCE = 0.25

log = logging.getLogger(__name__)


def open_model(run: Run, classes: list[str], device: torch.device) -> tuple[nn.Module, Framing]:
    """Load a run's trained or user-supplied model for prediction.

    Return the model and its framing, which is the way that it resizes and crops an image.
    """
    if isinstance(run, ScoreGiven):
        given = _open_given(run, classes, device)
        return given, given.model.preprocessing.framing
    channels_last(model := load_trained(run.folder), device)
    return model, framing_of(run.spec)


def _open_given(task: ScoreGiven, classes: list[str], device: torch.device) -> GivenClassifier:
    given = task.study.config.given[task.cell.regime]
    if identify_given(task.cell.regime, given).spec != task.spec.model:
        raise UserError(f"{given.model} has changed since the study started. Rerun the study.")
    return GivenClassifier(given, classes, device)


def score_given(task: ScoreGiven) -> None:
    """Score a user-supplied model on the validation set, and record it like a trained run."""
    started, device = time.monotonic(), choose_device(task.study.config.train.device)
    index = inputs.open_index(task.photos)
    given = _open_given(task, index.classes, device)
    input_notes = [*given.model.preprocessing.lines(), f"Classes: {given.classes.origin}"]
    log.info("%s", "; ".join(input_notes))
    shards = {BASE: inputs.open_shards(task.photos.entries, None)}
    val = Subset.of(index, "val", task.spec.split, shards, given.model.preprocessing.framing)
    scored = score(given, val.in_order(task.spec.batch_size, device), device)
    scores, chance = scored.summary(), 100 / len(index.classes)
    if near_chance := scored.balanced() < chance + NEAR_CHANCE * (100 - chance):
        log.warning(
            "Accuracy is near chance. Check the model's classes, normalisation and framing."
        )
    record = {
        "state": records.FINISHED,
        "spec": task.spec.model_dump(),
        "given": {"model": given.model.title, "inputs": input_notes, "near_chance": near_chance},
        **{f"val_{key}": scores[key] for key in ("top1", "top5", "loss")},
        **dict.fromkeys(("best_epoch", "epochs", "updates", "images"), 0),
        "seconds": round(time.monotonic() - started, 2),
        "device": describe_device(device),
        "versions": {"shapebias": __version__},
        "classes": index.classes,
    }
    records.write_record(task.folder, record)
