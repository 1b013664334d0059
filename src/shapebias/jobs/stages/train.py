"""This job trains one run. It opens only the training and validation splits, never the test set."""

import logging
from dataclasses import replace
from pathlib import Path

from shapebias.common.files import locked, remove_partial_files, write_json
from shapebias.common.hardware.devices import choose_device
from shapebias.data.loading.batches import Example, Subset
from shapebias.data.loading.loader import ALONE, Shared
from shapebias.jobs import inputs
from shapebias.jobs.stages import features
from shapebias.jobs.stages.style import open_style_source
from shapebias.models.classifier import pretrained
from shapebias.models.trained import framing_of
from shapebias.models.weight_files import read_state
from shapebias.spec import records
from shapebias.spec.registry.regimes import BASE, FROZEN, KINDS
from shapebias.study.stages.train import Train
from shapebias.training.run import train_run

log = logging.getLogger(__name__)


def subsets(task: Train) -> tuple[Subset, Subset]:
    """Return the training set and the validation set of a run."""
    spec = task.spec
    own = KINDS[spec.regime].domains
    uses = {"train": own, "val": spec.validation or own}
    shards = inputs.open_domains(task, {*own, *uses["val"]})
    table = task.photos.table()
    train, val = (
        Subset.of(table, split, {d: shards[d] for d in domains}, framing_of(spec))
        for split, domains in uses.items()
    )
    if spec.unlabelled:
        train = train.with_unlabelled(*inputs.open_target(task, spec.unlabelled))
    if spec.target_validation:
        samples, images = inputs.open_target(task, spec.target_validation)
        val = replace(val, examples=[Example(BASE, s) for s in samples], shards={BASE: images})
    return train, val


def train(task: Train, shared: Shared = ALONE) -> None:
    """Train a run to its end, or to the epoch at which the search compares it with other runs."""
    spec, config = task.spec, task.study.config
    with locked(task.folder / ".lock"):
        if records.restore_record(task.folder):
            log.info("This run had already finished. Delete its folder to train it again.")
            return
        remove_partial_files(task.folder)
        device, (train, val) = choose_device(config.train.device), subsets(task)
        style_source = open_style_source(task.stylizer) if task.stylizer else None
        weights = read_state(inputs.weights_file(task.weights)) if task.weights else None
        model = pretrained(
            spec.model.architecture, weights, len(train.classes), spec.seed, spec.model.config
        )
        model = model.resized(spec.image_size)
        log.info("%s on %s, %d training images", spec.setting.label, device, len(train.examples))
        scale = {"white_level": task.photos.images.white_level}
        if spec.regime == FROZEN:
            features.fit_frozen(task, model, train, val, device, scale)
            return
        teaching, facts = (
            features.teacher(task, train, val, device) if spec.features else (None, {})
        )
        if rung := train_run(
            spec,
            model,
            train,
            val,
            device,
            task.folder,
            style_source,
            config.speed,
            shared,
            task.until,
            teaching,
            facts | scale,
        ):
            log.info("Paused after epoch %d", task.until)
            write_json(Path(task.output), rung)
