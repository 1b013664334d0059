"""The jobs that make the style bank and stylized shards."""

from pathlib import Path

from shapebias.devices import choose_device
from shapebias.jobs import inputs
from shapebias.study import scan
from shapebias.study.frozen import Study
from shapebias.study.graph import Task
from shapebias.style.bank import build_bank, read_bank, write_bank
from shapebias.style.shard import stylize_shard
from shapebias.style.stylizer import Stylizer


def _stylizer(study: Study, task: Task) -> Stylizer:
    config = study.config
    encoder, decoder = (
        inputs.weights_file(inputs.ready(task.needs[part]).folder)
        for part in ("encoder", "decoder")
    )
    device = choose_device(config.train.device)
    return Stylizer(config.styles.engine, encoder, decoder, config.train.image_size, device)


def style_bank(study: Study, task: Task) -> None:
    def make(folder: Path) -> None:
        bank, digests = build_bank(
            inputs.open_pictures(study.paintings, task), _stylizer(study, task)
        )
        inputs.check_unchanged(study.paintings, scan.paintings_identity(digests))
        bank.pool()
        write_bank(folder, bank)

    inputs.fill(task, f"{study.config.styles.engine}: {study.paintings.title}", make)


def stylize(study: Study, task: Task) -> None:
    def make(folder: Path) -> None:
        packed, bank = (inputs.ready(task.needs[name]).folder for name in ("photos", "bank"))
        stylize_shard(
            task.spec, task.subject, packed, read_bank(bank), _stylizer(study, task), folder
        )

    photos = study.datasets[task.needs["photos"].subject]
    inputs.fill(task, f"{study.config.styles.engine}: {photos.title}", make)
