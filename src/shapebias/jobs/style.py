"""The jobs that make the style bank and stylized shards."""

import logging
from pathlib import Path

from shapebias.devices import choose_device
from shapebias.jobs import inputs
from shapebias.study import scan
from shapebias.study.frozen import Study
from shapebias.study.specs import BankSpec
from shapebias.study.tasks import Task
from shapebias.style import bank
from shapebias.style.shard import stylize_shard
from shapebias.style.stylizer import Stylizer

log = logging.getLogger(__name__)


def open_stylizer(study: Study, task: Task, spec: BankSpec) -> Stylizer:
    encoder, decoder = (
        inputs.weights_file(inputs.ready(task.needs[part]).folder)
        for part in ("encoder", "decoder")
    )
    device = choose_device(study.config.train.device)
    return Stylizer(spec.engine, encoder, decoder, spec.size, device)


def open_bank(task: Task) -> bank.Bank:
    return bank.Bank(inputs.ready(task.needs["bank"]).entries)


def style_bank(study: Study, task: Task) -> None:
    paintings, (number, count) = study.paintings, task.subject

    def make(folder: Path) -> None:
        tree = inputs.open_pictures(paintings, task)
        made = bank.describe_paintings(
            tree, tree.images[number::count], open_stylizer(study, task, task.spec)
        )
        if paintings.shards and scan.paintings_identity(made.digests) != paintings.shards[number]:
            raise inputs.changed(paintings)
        log.info("%d paintings; %d left out", len(made.moments), len(made.rejected))
        bank.write_shard(folder, made)

    inputs.fill(task, f"{task.spec.engine}: {paintings.title}", make)


def stylize(study: Study, task: Task) -> None:
    def make(folder: Path) -> None:
        packed = inputs.ready(task.needs["photos"]).folder
        stylizer = open_stylizer(study, task, task.spec.bank)
        stylize_shard(task.spec, task.subject, packed, open_bank(task), stylizer, folder)

    photos = study.datasets[task.needs["photos"].subject]
    inputs.fill(task, f"{task.spec.bank.engine}: {photos.title}", make)
