"""These jobs draw synthetic images, and pack a dataset's images into a few large files."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

from shapebias.common.errors import UserError
from shapebias.data import pack as packing
from shapebias.data.io.depth import rescaled
from shapebias.data.io.images import UnreadableImage
from shapebias.data.io.opening import open_tree
from shapebias.data.splits.partition import Sample
from shapebias.jobs import inputs
from shapebias.study.inputs import scan
from shapebias.study.inputs.image_sets import earlier_split, read_dataset
from shapebias.study.inputs.rejects import check_packed
from shapebias.study.stages.data import Pack, PackTarget, Render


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
        digests = packing.pack(tree, found, folder, images.source.conversion, earlier)
        if images.path and scan.dataset_identity(found, digests) != images.source.id:
            raise inputs.changed(images.path)

    inputs.fill(task, images.title, make)
    check_packed(study.config, dataset, task.folder)
    task.index().partition(study.split(dataset))


def pack_target(task: PackTarget) -> None:
    """Pack target images into the cache under their hashes, since a path can hold a label."""

    def files() -> Iterator[tuple[Sample, bytes]]:
        packed = set()
        for part in task.images.parts:
            for path, read in open_tree(part.path).read(part.files):
                if (sha256 := hashlib.sha256(data := read()).hexdigest()) != part.files[path]:
                    raise inputs.changed(part.path)
                if sha256 not in packed:
                    packed.add(sha256)
                    sample = Sample(sha256, sha256, part.labels.get(path, ""), "", "", sha256)
                    yield sample, rescaled(data, part.conversion)

    def make(folder: Path) -> None:
        try:
            packing.pack_target(files(), folder)
        except UnreadableImage as error:
            raise inputs.changed(task.images.parts[0].path) from error

    inputs.fill(task, task.images.title, make)
