"""These jobs draw synthetic images, and pack a dataset's images into a few large files."""

from pathlib import Path

from shapebias.common.errors import UserError
from shapebias.data import pack as packing
from shapebias.jobs import inputs
from shapebias.study.inputs import scan
from shapebias.study.inputs.image_sets import earlier_split, read_dataset
from shapebias.study.inputs.rejects import check_packed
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
    """Pack a dataset's images into a few large cache files, and check that it can be split."""
    study, dataset, images = task.study, task.dataset, task.images

    def make(folder: Path) -> None:
        tree = inputs.open_images(images, task.source)
        found = read_dataset(study.config, dataset, tree)
        earlier = earlier_split(study.config, dataset)
        if images.source.kept_split != (earlier and earlier.digest):
            raise UserError("The manifest of `keep_split` has changed. Run the same command again.")
        digests = packing.pack(tree, found, folder, images.source.white_level, earlier)
        if images.path and scan.dataset_identity(found, digests) != images.source.id:
            raise inputs.changed(images)

    inputs.fill(task, images.title, make)
    check_packed(study.config, dataset, task.folder)
    task.index().partition(study.split(dataset))
