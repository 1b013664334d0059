"""The job that scores a given model, and the opening of any run's model."""

import logging
import shutil
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from torch import nn

from shapebias import __version__
from shapebias.common.errors import UserError
from shapebias.common.hardware.devices import channels_last, choose_device, describe_device
from shapebias.data.io.shards import Shards
from shapebias.data.loading.batches import Subset
from shapebias.data.sampling import one_per_group, spread_over_classes
from shapebias.data.sets.table import ImageTable
from shapebias.data.transforms.framing import Framing
from shapebias.data.transforms.tensors import tensor_map
from shapebias.evaluation import assumptions
from shapebias.jobs import inputs
from shapebias.models.given.row import GivenClassifier
from shapebias.models.trained import framing_of, load_trained
from shapebias.spec import records
from shapebias.spec.registry.regimes import BASE
from shapebias.study.inputs.weights import CHECKED, identify_given
from shapebias.study.stages.train import Run, ScoreGiven, Train
from shapebias.training.scores import score

# An accuracy is near chance if it is less than this fraction of the way from chance to 100%.
NEAR_CHANCE = 0.25
CHECKED_IMAGES = 1000  # The assumptions about a model are checked on at most this many images.

log = logging.getLogger(__name__)


def open_model(run: Run, classes: list[str], device: torch.device) -> tuple[nn.Module, Framing]:
    if isinstance(run, ScoreGiven):
        given = _open_given(run, classes, device)
        return given, given.model.preprocessing.framing
    assert isinstance(run, Train)
    model = load_trained(run.folder)
    channels_last(model, device)
    return model, framing_of(run.spec)


def _open_given(task: ScoreGiven, classes: list[str], device: torch.device) -> GivenClassifier:
    name, entry = task.cell.regime, task.study.config.given[task.cell.regime]
    # A function's identity depends on rounding, so only the process that starts the study finds it.
    if not entry.function and identify_given(name, entry, describe=False).spec != task.spec.model:
        raise UserError(f"{entry.model} has changed since the study started. Rerun the study.")
    try:
        given = GivenClassifier.open(entry, classes, device)
    except UserError:  # Its download may have been deleted, so the next start must check it again.
        shutil.rmtree(CHECKED, ignore_errors=True)
        raise
    found = (task.record() or {}).get("given", {})
    given.model = replace(given.model, gives_probability=found.get("gives_probability", False))
    return given


def _check(
    task: ScoreGiven, given: GivenClassifier, table: ImageTable, shards: Shards
) -> list[str]:
    """Check on validation images how the model is fed. Raise if it is wrong, and else warn."""
    load = partial(inputs.files_of, shards)
    samples = spread_over_classes(one_per_group(table.split("val")), 0, CHECKED_IMAGES)
    assumptions.settle_single_output(given, samples, load)
    images = tensor_map(given.model.preprocessing.framing, (shards[s.id] for s in samples))
    outputs = assumptions.top_outputs(given.model, images, given.device)
    tops = dict(zip(samples, outputs, strict=True))
    try:
        return list(assumptions.check_assumptions(given, tops, load))
    except assumptions.WrongAssumption as wrong:
        error = wrong.explained(partial(assumptions.as_keys, Path()))
        raise UserError(f"given.{task.cell.regime}: {error}") from None


def score_given(task: ScoreGiven) -> None:
    started, device = time.monotonic(), choose_device(task.study.config.train.device)
    shards, table = {BASE: Shards(inputs.ready(task.photos).entries)}, task.photos.table()
    given = _open_given(task, table.classes, device)
    warnings = _check(task, given, table, shards[BASE])
    log.info("%s", "; ".join([*given.lines(), *warnings]))
    val = Subset.of(table, "val", shards, given.model.preprocessing.framing)
    scored = score(given, val.in_order(task.spec.batch_size, device), device)
    scores, chance = scored.summary(), 100 / len(table.classes)
    near_chance = scored.balanced() < chance + NEAR_CHANCE * (100 - chance)
    if near_chance:
        log.warning("Accuracy is near chance. The images may be unlike the model's training data.")
    record = {
        "state": records.FINISHED,
        "spec": task.spec.model_dump(),
        "given": {
            "model": given.model.title,
            "inputs": given.lines(),
            "near_chance": near_chance,
            "gives_probability": given.model.gives_probability,
            "warnings": warnings,
        },
        **{f"val_{key}": scores[key] for key in ("top1", "top5", "loss")},
        **dict.fromkeys(("best_epoch", "epochs", "updates", "images"), 0),
        "seconds": round(time.monotonic() - started, 2),
        "device": describe_device(device),
        "versions": {"shapebias": __version__},
        "classes": table.classes,
    }
    records.write_record(task.folder, record)
