"""The job that trains one run. It opens only training and validation images, never test images."""

import logging
from dataclasses import replace
from pathlib import Path

from shapebias.common.errors import UserError
from shapebias.common.files import locked, remove_partial_files, write_json
from shapebias.common.hardware.devices import choose_device
from shapebias.data.loading.batches import Example, Subset
from shapebias.data.loading.loader import ALONE, Shared
from shapebias.data.sets.table import VALIDATION
from shapebias.jobs import inputs
from shapebias.jobs.stages import features
from shapebias.jobs.stages.style import open_style_source
from shapebias.models.classifier import Classifier, pretrained
from shapebias.models.joined import Joined
from shapebias.models.libraries import read_pretrained
from shapebias.models.trained import framing_of
from shapebias.spec import records
from shapebias.spec.registry.regimes import BASE, KINDS, LABELLED, UNLABELLED
from shapebias.spec.specs import RunSpec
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
    sites = task.study.sites_of(task.cell.dataset, spec.unlabelled, spec.labelled)
    site_of = {sha256: number for number, site in enumerate(sites) for sha256 in site}
    for domain in (LABELLED, UNLABELLED):
        if getattr(spec, domain):
            samples, images = inputs.open_target(task, domain)
            # An image that has a label is not used again without it. Its site is then gone here.
            new = [Example(domain, s, site_of.pop(s.id)) for s in samples if s.id in site_of]
            train = train.with_target(new, images) if new else train
    if spec.target_validation:
        samples, images = inputs.open_target(task, VALIDATION)
        val = replace(val, examples=[Example(BASE, s) for s in samples], shards={BASE: images})
    return train, val


def _initial_model(task: Train, classes: int) -> Classifier:
    spec = task.spec
    states = [read_pretrained(inputs.weights_file(each), each.name) for each in task.weights]
    if not spec.is_joined:
        state = states[0] if states else None
        seed = spec.seed if isinstance(spec, RunSpec) else None  # A linear head is fitted.
        return pretrained(spec.model.architecture, state, classes, seed, spec.model.config)
    parts = zip((each.model for each in spec.backbones), states, strict=True)
    backbones = [pretrained(m.architecture, state, 2, 0, m.config) for m, state in parts]
    return Joined(backbones, classes)


def train(task: Train, shared: Shared = ALONE) -> None:
    spec, config = task.spec, task.study.config
    with locked(task.folder / ".lock"):
        if records.restore_record(task.folder):
            log.info("This run had already finished. Delete its folder to train it again.")
            return
        if spec.recipe != KINDS[spec.regime].recipe:
            raise UserError(f"This release has a new recipe of {spec.regime}. Run the study again.")
        remove_partial_files(task.folder)
        device, (train, val) = choose_device(config.train.device), subsets(task)
        style_source = open_style_source(task.stylizer) if task.stylizer else None
        model = _initial_model(task, len(train.classes)).resized(spec.image_size)
        log.info("%s on %s, %d training images", spec.name, device, len(train.examples))
        scale = {"white_level": task.photos.images.white_level}
        if not isinstance(spec, RunSpec):
            features.fit_frozen(task, model, train, val, device, scale)
            return
        teaching, facts = (
            features.teacher(task, train, val, device) if spec.features else (None, {})
        )
        rung = train_run(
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
        )
        if rung:
            log.info("Paused after epoch %d", task.until)
            write_json(Path(task.output), rung)
