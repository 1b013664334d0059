"""The jobs that make a style bank, and stylize a dataset with it."""

import logging
from pathlib import Path

from shapebias.common.hardware.devices import choose_device
from shapebias.common.hashing import digest
from shapebias.data.io.paintings import paintings_in
from shapebias.jobs import inputs
from shapebias.spec.specs import BankSpec, Spec
from shapebias.study.inputs.used_paintings import check_paintings
from shapebias.study.stages.data import FetchWeights
from shapebias.study.stages.style import GatherShards, StyleBank, Stylize, StylizerParts
from shapebias.style import bank
from shapebias.style.shard import stylize_shard
from shapebias.style.stylizer import Stylizer

log = logging.getLogger(__name__)


def open_stylizer(spec: BankSpec, encoder: FetchWeights, decoder: FetchWeights) -> Stylizer:
    files = inputs.weights_file(encoder), inputs.weights_file(decoder)
    device = choose_device(encoder.study.config.train.device)
    return Stylizer(spec.engine, *files, spec.size, device)


def open_style_source(parts: StylizerParts) -> bank.StyleSource:
    check_paintings(inputs.ready(parts.bank))
    stylizer = open_stylizer(parts.bank.spec, parts.encoder, parts.decoder)
    return bank.StyleSource(stylizer, bank.Bank(inputs.ready(parts.bank).entries))


def style_bank(task: StyleBank) -> None:
    paintings, number = task.study.paintings, task.number

    def make(folder: Path) -> None:
        tree = inputs.open_images(paintings, task.paintings)
        stylizer = open_stylizer(task.spec, task.encoder, task.decoder)
        made = bank.embed_paintings(tree, paintings_in(tree)[number :: task.count], stylizer)
        if paintings.shards and digest(made.digests) != paintings.shards[number]:
            raise inputs.changed(paintings.path)
        log.info("%d paintings; %d left out", len(made.moments), len(made.rejected))
        bank.write_shard(folder, made)

    inputs.fill(task, f"{task.spec.engine}: {paintings.title}", make)


def stylize(task: Stylize) -> None:
    def make(folder: Path) -> None:
        packed, style_source = inputs.ready(task.photos).folder, open_style_source(task.stylizer)
        stylize_shard(task.spec, (task.number, task.count), packed, style_source, folder)

    inputs.fill(task, f"{task.spec.bank.engine}: {task.photos.images.title}", make)


def gather_shards(task: GatherShards[Spec]) -> None:
    inputs.ready(task)
