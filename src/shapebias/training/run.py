"""One training run, from its start or its checkpoint to its weights, history and record."""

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
SHORT_OF_MEMORY = ".short-of-memory"  # With this file, a run streams and uses no CUDA graphs.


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
    """Train or resume a run in `folder`, and add `facts` to its record.

    If it pauses after epoch `until`, keep its checkpoint and return its record so far.
    """
    checkpoints = Checkpoints(folder)
    was_short = (folder / SHORT_OF_MEMORY).exists()
    if was_short:
        plainly = {"keep_images": STREAM, "replay_steps": False}
        speed = (speed or Speed()).model_copy(update=plainly)
    with stop_on_signals() as stop:
        trainer = Trainer(spec, model, train, val, device, style_source, speed, shared, teaching)
        try:
            progress = trainer.fit(checkpoints, stop, until)
        except torch.OutOfMemoryError as error:
            if was_short or shared.concurrent_runs > 1:  # Such a run is first retried alone.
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
    """Return a run's record, without the digests of its files."""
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
    """Write a run's history and best weights, and last the record that marks it as done."""
    progress.write_history(folder)
    files = [records.HISTORY]
    if not progress.diverged:
        files.append(records.MODEL)
        weights = {key: value.contiguous() for key, value in progress.best_weights.items()}
        write_bytes(folder / records.MODEL, save(weights, {"format": "pt"}))
        record = record | {"model_sha256": file_digest(folder / records.MODEL)}
    (folder / records.PRUNED).unlink(missing_ok=True)
    records.write_record(folder, record | {"digests": digests_of(folder, files)})
