"""These jobs draw synthetic images, and pack a dataset's images into a few large files."""

from pathlib import Path

from shapebias.data import pack as packing
from shapebias.jobs import inputs
from shapebias.study.inputs import sets
from shapebias.study.inputs.tables import ensure_table
from shapebias.study.stages.data import Pack, Render


def render(task: Render) -> None:
    """Render the synthetic dice dataset or the synthetic paintings into the cache."""
    # These modules import SciPy, which packing does not need.
    from shapebias.data.synthetic import dice, paintings

    config, dataset = task.study.config, task.dataset
    number = config.datasets[dataset].render if dataset else config.styles.render
    assert number
    draw = dice.render_dice if dataset else paintings.render_paintings
    inputs.fill(task, task.images.title, lambda folder: draw(folder / inputs.IMAGES, number))


def pack(task: Pack) -> None:
    """Pack a set of images into a few large cache files. A download is also checked and split."""
    study, dataset, images = task.study, task.dataset, task.images

    def make(folder: Path) -> None:
        if task.source:
            files = sets.read_dataset(
                study.config, dataset, inputs.open_images(images, task.source)
            )
        else:
            files = sets.read_own(study.config, dataset, task.set, study.datasets[dataset])
            found, wanted = files.source, images.source
            if (found.id, found.conversion.digest) != (wanted.id, wanted.conversion.digest):
                raise inputs.changed(images.path)
        packing.pack(files, folder)

    inputs.fill(task, images.title, make)
    if task.source:
        ensure_table(study, dataset)
