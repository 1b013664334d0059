"""The jobs that draw synthetic images, and that pack a set."""

from pathlib import Path

from shapebias.data import pack as packing
from shapebias.jobs import inputs
from shapebias.study.inputs import sets
from shapebias.study.inputs.tables import ensure_table
from shapebias.study.stages.data import Pack, Render


def render(task: Render) -> None:
    # These modules import SciPy, which packing does not need.
    from shapebias.data.synthetic import dice, paintings

    config, dataset = task.study.config, task.dataset
    number = config.datasets[dataset].render if dataset else config.styles.render
    assert number
    draw = dice.render_dice if dataset else paintings.render_paintings
    inputs.fill(task, task.images.title, lambda folder: draw(folder / inputs.IMAGES, number))


def pack(task: Pack) -> None:
    """Pack a set. A download is also checked and split, which the driver could not do earlier."""
    study, dataset, images = task.study, task.dataset, task.images

    def make(folder: Path) -> None:
        if task.source:
            tree = inputs.open_images(images, task.source)
            files = sets.read_dataset(study.config, dataset, tree)
        else:
            files = sets.read_own(study.config, dataset, task.set, study.datasets[dataset])
            found, wanted = files.source, images.source
            if (found.id, found.conversion.digest) != (wanted.id, wanted.conversion.digest):
                raise inputs.changed(images.path)
        packing.pack(files, folder)

    inputs.fill(task, images.title, make)
    if task.source:
        ensure_table(study, dataset)
