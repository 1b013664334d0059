"""Open a study's sets of images, from the user's files or from their packs."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from shapebias.common import cache
from shapebias.common.errors import UserError
from shapebias.data.index import read_index
from shapebias.data.io.opening import open_tree
from shapebias.data.io.paintings import paintings_in
from shapebias.data.io.trees import Folder, Tree
from shapebias.data.layouts.unwanted import without_skipped
from shapebias.data.sets.reading import Files, Images, read_pack, read_set
from shapebias.data.sets.table import LABELLED, UNLABELLED, VALIDATION, ImageTable
from shapebias.data.splits.kept_split import EarlierSplit
from shapebias.data.splits.partition import partition
from shapebias.spec import paths
from shapebias.spec.config.datasets import DATASET, ImageKeys
from shapebias.spec.config.study_file import Config
from shapebias.spec.frozen import EXTRA, ImageSet, Study
from shapebias.spec.registry.regimes import BASE
from shapebias.spec.specs import PLAIN
from shapebias.study import grid

MEMOS = paths.STATE / "sets"
TARGET_KEYS = (UNLABELLED, VALIDATION, LABELLED)  # Their images are drawn in this order.


def title_of(name: str) -> str:
    """Return the name by which users know a set."""
    return DATASET if name == BASE else name.removeprefix(EXTRA)


@contextlib.contextmanager
def under_key(dataset: str, name: str = BASE) -> Iterator[None]:
    """Prefix any `UserError` of the block with the key that names a set in the study file."""
    key = f"datasets.{dataset}"
    if name != BASE:
        key += f".{name}" if name in TARGET_KEYS else f".extra_tests.{title_of(name)}"
    try:
        yield
    except UserError as error:
        raise UserError(f"{key}: {error}") from error


def paths_of(config: Config, dataset: str) -> dict[str, Path]:
    """Return the path of each of a dataset's sets that are the user's own files."""
    entry = config.datasets[dataset]
    every = {BASE: entry.path, **{EXTRA + name: path for name, path in entry.extra_tests.items()}}
    every |= {key: getattr(entry, key) for key in TARGET_KEYS}
    return {name: path for name, path in every.items() if isinstance(path, Path)}


def read_dataset(config: Config, dataset: str, tree: Tree) -> Files:
    """Read a dataset's own images, without any folder of target images that lies among them."""
    entry, names, split = config.datasets[dataset], tree.images, config.split(dataset)
    for key, path in paths_of(config, dataset).items():
        if key in TARGET_KEYS and path.resolve().is_relative_to(tree.root.resolve()):
            inside = f"{path.resolve().relative_to(tree.root.resolve()).as_posix()}/"
            names = [name for name in names if not name.startswith(inside)]
    keys = entry if entry.path else ImageKeys()
    # `skip` may name that folder too, and has then done its work.
    files = read_set(tree, keys, names=names, memos=MEMOS)
    files.used |= without_skipped(tree.images, keys.skip)[1].keys()
    if not split.group_pattern:
        files.found.keep_copies_together(split.mode)
    return files


def read_own(
    config: Config, dataset: str, name: str, main: ImageSet | None, folder: Folder | None = None
) -> Files:
    """Read a set from the user's files. A further set needs `main`, the dataset."""
    tree = open_tree(folder or paths_of(config, dataset)[name])
    if name == BASE or not main:
        return read_dataset(config, dataset, tree)
    white_level = main.white_level or main.source.white_level
    like = main.source.conversion.model_copy(update={"white_level": white_level})
    keys = config.datasets[dataset].for_further_sets()
    classes, labelled = main.found.classes if main.found else (), name != UNLABELLED
    return read_set(tree, keys, like=like, classes=classes, labelled=labelled, memos=MEMOS)


def read_paintings(tree: Tree) -> Files:
    names, keys = paintings_in(tree), ImageKeys()
    return read_set(tree, keys, like=PLAIN, labelled=False, names=names, memos=MEMOS, scaled=False)


def pack_of(study: Study, dataset: str, name: str = BASE) -> Path:
    """Return the folder of a set's pack, or raise a `UserError` if the cache lacks it."""
    entry = study.config.cache / "pack" / grid.pack_spec(study, dataset, name).digest
    if cache.missing_in(entry, cache.read_marker(entry)):
        raise UserError("Its files have changed or moved since the study started. Run it again.")
    return entry


def open_set(study: Study, dataset: str, name: str) -> Images:
    """Read a set from the user's files, or from its pack if it has none or they have changed."""
    images = study.sets_of(dataset)[name]
    with contextlib.suppress(UserError):
        if images.path:
            files = read_own(study.config, dataset, name, study.datasets[dataset])
            # An earlier release gave a folder of target images no such id.
            if files.source.id == images.source.id or name in TARGET_KEYS:
                return files.images
    with under_key(dataset, name):
        return read_pack(pack_of(study, dataset, name), MEMOS)


def earlier_split(config: Config, dataset: str) -> EarlierSplit | None:
    manifest = config.datasets[dataset].keep_split
    if not manifest:
        return None
    if manifest.resolve() == Path(paths.DATA_FILES["manifest"].format(dataset=dataset)).resolve():
        raise UserError(
            f"`keep_split` names {manifest}, which this study replaces. Name a copy of it, such "
            f"as the last one in {paths.MANIFESTS.format(dataset=dataset)}."
        )
    return EarlierSplit(manifest)


def table_file(key: str) -> Path:
    return paths.IMAGE_TABLES / f"{key}.json"


def table_as_trained(study: Study, dataset: str) -> ImageTable:
    """Return an earlier study's table, or failing that its split, without reading any image."""
    file = table_file(study.tables[dataset])
    if file.exists():
        return ImageTable.read(file)
    spec = study.split(dataset)
    if spec.finds_copies or spec.fold:
        raise UserError(f"{file} is missing. Run the study again.")
    samples = read_index(pack_of(study, dataset)).samples
    earlier = earlier_split(study.config, dataset)
    kept = earlier.of(samples) if earlier else {}
    splits = partition(samples, spec, study.datasets[dataset].groups, kept).splits
    return ImageTable([sample._replace(set=BASE, role=splits[sample.id]) for sample in samples])
