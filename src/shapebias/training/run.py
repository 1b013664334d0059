"""This module carries out one training run, and saves its model, its history and a summary."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from platform import python_version

import torch
from safetensors.torch import save

from shapebias import __version__
from shapebias.common.digests import digests_of
from shapebias.common.errors import RestartNeeded
from shapebias.common.files import write_bytes, write_text
from shapebias.common.hardware.devices import describe_device, uses_tf32
from shapebias.common.hashing import file_digest
from shapebias.data.loading.batches import Subset
from shapebias.data.loading.loader import ALONE, Shared
from shapebias.models.classifier import Classifier
from shapebias.spec import records
from shapebias.spec.config.sections import Speed
from shapebias.spec.constants import STREAM
from shapebias.spec.specs import FittedSpec, RunSpec
from shapebias.style.bank import StyleSource
from shapebias.training.checkpoints import Checkpoints
from shapebias.training.frozen.teacher import Teaching
from shapebias.training.loop import Trainer
from shapebias.training.progress import Progress
from shapebias.training.stopping import stop_on_signals

LIBRARIES = ("torch", "torchvision", "timm", "pillow")
# If this file exists, the run streams its images and uses no CUDA graphs.
SHORT_OF_MEMORY = ".short-of-memory"


def train_run(
    spec: RunSpec,
    model: Classifier,
    train: Subset,
    val: Subset,
    device: torch.device,
    folder: Path,
    style_source: StyleSource | None = None,
    speed: Speed | None = None,
    shared: Shared = ALONE,
    until: int | None = None,
    teaching: Teaching | None = None,
    facts: records.Record | None = None,
) -> records.Record | None:
    """Train a model or resume its training, and write the results into `folder`.

    Return None if training has ended. A hyperparameter search may instead pause the run after epoch
    `until`, to decide which runs continue. The checkpoint is then kept, and a summary of the run so
    far is returned. `facts` are added to the summary.
    """
    checkpoints = Checkpoints(folder)
    if was_short := (folder / SHORT_OF_MEMORY).exists():
        plainly = {"keep_images": STREAM, "replay_steps": False}
        speed = (speed or Speed()).model_copy(update=plainly)
    with stop_on_signals() as stop:
        trainer = Trainer(spec, model, train, val, device, style_source, speed, shared, teaching)
        try:
            progress = trainer.fit(checkpoints, stop, until)
        except torch.OutOfMemoryError as error:
            # A run that shared its job is retried alone.
            if was_short or shared.concurrent_runs > 1:
                raise
            write_text(folder / SHORT_OF_MEMORY, "")
            raise RestartNeeded("memory ran out; speed optimisations will be turned off") from error
        record = summary(spec, model, train.classes, progress, device) | (facts or {})
        record["damaged_checkpoints"] = checkpoints.damaged()
        (folder / records.LIVE).unlink(missing_ok=True)
        if until and not trainer.is_over():
            progress.write_history(folder)
            checkpoints.previous.unlink(missing_ok=True)
            return records.at_rung(until, progress.history, record)
        finish(folder, progress, record)
        checkpoints.remove()
    return None


def summary(
    spec: FittedSpec,
    model: Classifier,
    classes: Sequence[str],
    progress: Progress,
    device: torch.device,
) -> records.Record:
    """Return what a run's `run.json` says about the run, apart from the digests of its files."""
    versions = {"shapebias": __version__, "python": python_version()}
    return {
        **records.best_of(progress.history),
        "spec": spec.model_dump(),
        "updates": progress.updates,
        "images": progress.images,
        "images_per_epoch": progress.images // len(progress.history),
        "seconds": round(progress.seconds, 2),
        "waiting_share": round(progress.waiting / progress.seconds, 3),
        "device": describe_device(device),
        "tf32": uses_tf32(device),
        "paths": progress.paths,
        "versions": versions | {name: version(name) for name in LIBRARIES},
        "normalisation": {"mean": model.normalisation.mean, "deviation": model.normalisation.std},
        "model_sha256": None,
        "classes": list(classes),
    }


def finish(folder: Path, progress: Progress, record: records.Record) -> None:
    """Write a run's history and its best weights, and then the summary that marks it as done."""
    progress.write_history(folder)
    if not progress.diverged:
        weights = {key: value.contiguous() for key, value in progress.best_weights.items()}
        write_bytes(folder / records.MODEL, save(weights, {"format": "pt"}))
        record = record | {"model_sha256": file_digest(folder / records.MODEL)}
    left = [records.HISTORY, *[records.MODEL] * (not progress.diverged)]
    (folder / records.PRUNED).unlink(missing_ok=True)
    records.write_record(folder, record | {"digests": digests_of(folder, left)})
