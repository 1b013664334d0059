"""The jobs that make packed datasets and synthetic pictures."""

from pathlib import Path

from shapebias.data import pack as packing
from shapebias.data.layouts import find_labelled
from shapebias.jobs import inputs
from shapebias.study import scan
from shapebias.study.frozen import Study
from shapebias.study.graph import Task


def render(study: Study, task: Task) -> None:
    from shapebias.synthetic import dice, paintings  # scipy, which packing does not need

    config, dataset = study.config, task.subject
    number = config.datasets[dataset].render if dataset else config.styles.render
    assert number
    draw = dice.render_dice if dataset else paintings.render_paintings
    title = (study.datasets[dataset] if dataset else study.paintings).title
    inputs.fill(task, title, lambda folder: draw(folder / inputs.IMAGES, number))


def pack(study: Study, task: Task) -> None:
    pictures = study.datasets[task.subject]
    root = inputs.pictures_root(pictures, task)

    def make(folder: Path) -> None:
        found = find_labelled(root)
        digests = packing.pack(root, found, folder)
        inputs.check_unchanged(pictures, scan.dataset_identity(found, digests))

    inputs.fill(task, pictures.title, make)
