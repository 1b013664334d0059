"""The jobs that make packed datasets and synthetic pictures."""

from pathlib import Path

from shapebias.data import pack as packing
from shapebias.data.index import read_index, read_rejected
from shapebias.jobs import inputs
from shapebias.layouts.recognise import find_labelled
from shapebias.study import scan
from shapebias.study.frozen import Study
from shapebias.study.rejects import check_rejected
from shapebias.study.tasks import Task


def render(study: Study, task: Task) -> None:
    from shapebias.synthetic import dice, paintings  # scipy, which packing does not need

    config, dataset = study.config, task.subject
    number = config.datasets[dataset].render if dataset else config.styles.render
    assert number
    draw = dice.render_dice if dataset else paintings.render_paintings
    title = (study.datasets[dataset] if dataset else study.paintings).title
    inputs.fill(task, title, lambda folder: draw(folder / inputs.IMAGES, number))


def pack(study: Study, task: Task) -> None:
    dataset, pictures = task.subject, study.datasets[task.subject]

    def make(folder: Path) -> None:
        tree = inputs.open_pictures(pictures, task)
        found = find_labelled(tree, study.config.datasets[dataset])
        digests = packing.pack(tree, found, folder)
        if pictures.path and scan.dataset_identity(found, digests) != pictures.source.id:
            raise inputs.changed(pictures)

    inputs.fill(task, pictures.title, make)
    check_rejected(study.config, dataset, *read_rejected(task.folder))
    read_index(task.folder).partition(study.config.split(dataset))
