"""These jobs store a frozen backbone's features, and fit linear heads and teachers to them."""

import logging
import time
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from shapebias.common.hardware.devices import choose_device
from shapebias.data.io.shards import Shards
from shapebias.data.loading.batches import Example, Subset
from shapebias.data.transforms.framing import Framing
from shapebias.jobs import inputs
from shapebias.models.classifier import Classifier, pretrained
from shapebias.models.clip import Clip, not_words
from shapebias.models.weight_files import read_state
from shapebias.spec import records, specs
from shapebias.spec.registry.regimes import BASE, UNLABELLED
from shapebias.study.stages.train import Embed, Train
from shapebias.training import run
from shapebias.training.curves import curves
from shapebias.training.frozen import features
from shapebias.training.frozen.features import NAMES, PROJECTION, TARGET, TRAIN, VAL
from shapebias.training.frozen.head import Head, Labelled, fit_head
from shapebias.training.frozen.teacher import Teaching, teach
from shapebias.training.progress import Progress

log = logging.getLogger(__name__)


def embed(task: Embed) -> None:
    """Store the features of a dataset's training and validation images, or of target images."""
    spec, framing = task.spec, Framing.named(task.spec.framing, task.spec.size)

    def make(folder: Path) -> None:
        started, device = time.monotonic(), choose_device(task.study.config.train.device)
        table = task.photos.table()
        state = read_state(inputs.weights_file(task.weights))
        model = pretrained(spec.model.architecture, state, 2, 0, spec.model.config).resized(
            spec.size
        )
        if isinstance(spec.images, specs.TargetSpec):
            samples, images = inputs.open_target(task, spec.images)
            examples = [Example(BASE, sample) for sample in samples]
            sets = {TARGET: Subset(examples, table.classes, {BASE: images}, framing)}
        else:
            shards = {BASE: Shards(inputs.ready(task.photos).entries)}
            sets = {split: Subset.of(table, split, shards, framing) for split in (TRAIN, VAL)}
        tensors = {name: features.embed(model, images, device) for name, images in sets.items()}
        if task.text_encoder:
            tensors[PROJECTION] = state[f"{model.head_name}.weight"].float()
        if task.text_encoder and not not_words(table.classes):
            clip = Clip(inputs.ready(task.text_encoder).folder, device)
            tensors[NAMES] = clip.embed_names(table.classes)
        features.write_features(folder, tensors, time.monotonic() - started)

    inputs.fill(task, f"features of {spec.model.architecture}: {task.name}", make)


class Fitted(NamedTuple):
    """This holds a fitted linear head, and the features that a run's images have in its space."""

    head: Head
    projection: Tensor | None
    train: Labelled
    val: Labelled
    unlabelled: Tensor | None
    facts: records.Record  # These go into the run's summary.


def _fit(task: Train, train: Subset, val: Subset, device: torch.device) -> Fitted:
    spec = task.spec
    stored = {t.spec.images: features.read_features(inputs.ready(t).folder) for t in task.features}
    source = {name: tensor.to(device) for name, tensor in stored[spec.photos].tensors.items()}

    def projected(rows: Tensor) -> Tensor:
        return rows.to(device) @ source[PROJECTION].T if PROJECTION in source else rows.to(device)

    def of_target(target: specs.TargetSpec | None) -> Tensor | None:
        return projected(stored[target].tensors[TARGET]) if target else None

    def labelled(rows: Tensor, images: Subset) -> Labelled:
        # Stylized images follow their originals, in the same order.
        examples = [example for example in images.examples if example.domain != UNLABELLED]
        return Labelled(
            rows, torch.tensor(list(map(images.label, examples[: len(rows)])), device=device)
        )

    held_out = of_target(spec.target_validation)
    sets = (
        labelled(projected(source[TRAIN]), train),
        labelled(projected(source[VAL]) if held_out is None else held_out, val),
    )
    head = fit_head(
        *sets, len(train.classes), source.get(NAMES), spec.class_weights, spec.select_by
    )
    accuracy = head.scores(sets[1]).summary()["top1"]
    start = "the class names" if head.from_names else "zero"
    log.info(
        "Linear head: from %s, penalty %g, validation top-1 %.1f%%", start, head.penalty, accuracy
    )
    facts = {
        "head": {"penalty": head.penalty, "from_names": head.from_names, "val_top1": accuracy},
        "feature_seconds": sum(each.seconds for each in stored.values()),
    }
    return Fitted(head, source.get(PROJECTION), *sets, of_target(spec.unlabelled), facts)


def teacher(
    task: Train, train: Subset, val: Subset, device: torch.device
) -> tuple[Teaching, records.Record]:
    """Return the outputs of a run's teacher on its training images, and facts for its summary."""
    fitted = _fit(task, train, val, device)
    assert fitted.unlabelled is not None
    return teach(fitted.head, fitted.train, fitted.unlabelled), fitted.facts


def fit_frozen(
    task: Train,
    model: Classifier,
    train: Subset,
    val: Subset,
    device: torch.device,
    more: records.Record,
) -> None:
    """Fit a linear head to stored features, and save it on its backbone as an ordinary run."""
    started = time.monotonic()
    head, projection, on_train, on_val, _, facts = _fit(task, train, val, device)
    model.set_head(head.weight if projection is None else head.weight @ projection, head.bias)
    fit, scores = head.scores(on_train).summary(), head.scores(on_val)
    row = {"epoch": 1, "train_loss": fit["loss"], "train_top1": fit["top1"]}
    row |= {f"val_{name}": value for name, value in scores.summary().items()}
    row |= {"val_balanced": scores.balanced()} if task.spec.select_by == "balanced" else {}
    progress = Progress([row], best_weights=model.net.state_dict(), images=len(train.examples))
    progress.seconds = time.monotonic() - started
    with curves(task.folder, []) as add_to_curves:
        add_to_curves(row)
    run.finish(
        task.folder,
        progress,
        run.summary(task.spec, model, train.classes, progress, device) | facts | more,
    )
