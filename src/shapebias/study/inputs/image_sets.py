"""Identify a dataset's sets of images and the paintings, before any job starts."""

from pathlib import Path
from typing import Any

from shapebias import __version__
from shapebias.common.errors import UserError
from shapebias.common.hashing import digest
from shapebias.data.io.depth import FULL_RANGE
from shapebias.data.io.opening import open_tree
from shapebias.data.io.trees import Folder, signature
from shapebias.data.sets.reading import Files, Images, check_keys_are_used
from shapebias.data.sets.safe_split import Split, safe_split
from shapebias.data.sets.table import ImageTable
from shapebias.data.splits.stratified import check_classes, check_metric
from shapebias.spec.config.datasets import BUILT_IN
from shapebias.spec.config.study_file import Config
from shapebias.spec.frozen import EXTRA, Fold, FoundLayout, Frozen, ImageSet, TargetImages, Weights
from shapebias.spec.registry import catalogue
from shapebias.spec.registry.regimes import BASE
from shapebias.spec.specs import RENDER_VERSION, Source, SplitSpec
from shapebias.study.inputs import checks, earlier, scan, sets, targets
from shapebias.study.inputs.tables import Sets, make_table
from shapebias.study.storage.frozen_files import upgraded_files

RENDERED_BYTES = 10_000


class Identified(Frozen):
    """What the frozen study holds about one dataset."""

    sets: dict[str, ImageSet]
    targets: dict[str, TargetImages]
    table: str
    folds: tuple[Fold, ...] = ()  # With these, `targets` and `table` are the first fold's.

    @property
    def extra_tests(self) -> dict[str, ImageSet]:
        return {sets.title_of(n): own for n, own in self.sets.items() if n.startswith(EXTRA)}

    @property
    def target_folders(self) -> dict[str, ImageSet]:
        return {name: own for name, own in self.sets.items() if name in sets.TARGET_KEYS}


def identify_dataset(
    config: Config, name: str, styles: ImageSet | None, given: dict[str, Weights], is_preview: bool
) -> Identified:
    """Read and check all of a dataset's sets, unless no file has changed since the last time."""
    entry, folders = config.datasets[name], {}
    for key, path in sets.paths_of(config, name).items():
        with sets.under_key(name, key):
            folders[key] = Folder(path)
    own = {n: w.spec.digest for n, w in given.items() if config.given[n].dataset in (None, name)}
    # These decide the table too, apart from the images.
    ignored = {"augmentation", "good_enough", "path", "extra_tests"}
    keys = entry.model_dump(mode="json", exclude=ignored)
    settings = [__version__, name, keys, config.seed, own, styles and styles.source.digest]
    if config.folds:
        settings.append(config.folds)

    def find() -> dict[str, Any]:
        return _read(config, name, folders, styles, settings, is_preview).model_dump(mode="json")

    tables = [signature(file) for file in (*entry.table, entry.keep_split) if file]
    files = {key: [str(folder.root), folder.signatures] for key, folder in folders.items()}
    key = digest(settings, files, tables, [file.name for file in upgraded_files()])
    return Identified.model_validate(scan.remembered("datasets", key, find, folders.values()))


def _read(
    config: Config,
    name: str,
    folders: dict[str, Folder],
    styles: ImageSet | None,
    settings: object,
    is_preview: bool,
) -> Identified:
    entry, files = config.datasets[name], {}
    found = {} if entry.path else {BASE: _built_in(config, name)}
    for key, folder in folders.items():
        with sets.under_key(name, key):
            files[key] = sets.read_own(config, name, key, found.get(BASE), folder)
            found[key] = _described(files[key], folder.root)
    with sets.under_key(name):
        check_keys_are_used(entry, files.values())
    images = {key: own.images for key, own in files.items()}
    checks.check_sets(config, name, images, is_preview)
    read = Sets(config, name, images, styles if entry.path else None)
    checks.check_relations(name, read.related)
    if config.folds:
        folds = _folds(read, found, _table_key(settings, found, images))
        return Identified(sets=found, targets=folds[0].targets, table=folds[0].table, folds=folds)
    chosen, table = targets.choose(read, found), None
    if entry.path:
        kept_split = read.manifest and read.manifest.digest
        source = Source(**found[BASE].source.model_dump() | {"kept_split": kept_split})
        with sets.under_key(name):
            split = _split(read, source)
        table = make_table(read, split, chosen)
        checks.check_table(config, name, table)
        trained_as = earlier.name_of_runs(name, source, table) if read.manifest else None
        facts = {"source": source, "split": split.spec, "groups": split.groups}
        found[BASE] = ImageSet(**dict(found[BASE]) | facts | {"trained_as": trained_as})
    elif split_before := earlier.stored_split(name, found[BASE].source, config.split(name)):
        facts = {"split": split_before.spec, "groups": split_before.groups}
        found[BASE] = ImageSet(**dict(found[BASE]) | facts)
    key = _table_key(settings, found, images)
    if table:
        table.write(sets.table_file(key))
    return Identified(sets=found, targets=chosen, table=key)


def _table_key(settings: object, found: dict[str, ImageSet], images: dict[str, Images]) -> str:
    described = {key: own.model_dump(mode="json", exclude={"path"}) for key, own in found.items()}
    return digest(settings, described, {key: own.columns for key, own in images.items()})[:16]


def _folds(read: Sets, found: dict[str, ImageSet], key: str) -> tuple[Fold, ...]:
    """Give each fold its own target images and its own table, as if it were a study."""
    folds, tables = [], []
    for spec, held in read.folds().items():
        chosen = targets.choose(read, found, held)
        tables.append(make_table(read, Split(spec), chosen, held=held))
        name = digest(key, spec.digest, held.folds)[:16]
        folds.append(Fold(split=spec, targets=chosen, table=name))
    checks.check_table(read.config, read.dataset, ImageTable.pooled(tables))
    for fold, table in zip(folds, tables, strict=True):
        table.write(sets.table_file(fold.table))
    return tuple(folds)


def _split(read: Sets, source: Source) -> Split:
    """Choose how to split a user's dataset. A split that an earlier release stored comes first."""
    own, spec = read.related.sets[BASE], read.config.split(read.dataset)
    known = [*filter(None, [earlier.stored_split(read.dataset, source, spec)]), Split(spec)]
    if read.entry.names_its_split and spec.mode != "official":
        known[0].apply(own)  # An impossible split must fail before any job starts.
        return known[0]
    has_groups = spec.group_pattern or any(sample.group for sample in own.samples)
    if read.dataset in BUILT_IN and spec.mode == "grouped" and not has_groups:
        known.insert(-1, Split(SplitSpec(seed=spec.seed, mode="plain", group_pattern=None)))
    return safe_split(own, known)


def _described(files: Files, path: Path) -> ImageSet:
    found, count = files.images.found, len(files.digests)
    layout = FoundLayout(
        layout=found.layout,
        classes=sorted(set(found.labels.values()) - {""}),
        orphans=found.orphans,
        skipped=found.skipped,
        notes=found.notes,
    )
    white_level = files.conversion.white_level or FULL_RANGE
    return ImageSet(
        source=files.source,
        count=count,
        size=sum(files.tree.sizes[name] for name in files.digests),
        title=f"{count:,} files in {path.resolve().name}",
        path=path,
        found=layout,
        white_level=white_level if files.pixels.brightness else None,
    )


def _built_in(config: Config, name: str) -> ImageSet:
    """Describe a dataset that is yet to be drawn or downloaded."""
    entry = config.datasets[name]
    with sets.under_key(name):
        if entry.render:
            check_classes(catalogue.DICE * entry.render)
            return _rendered("dice", entry.render, len(catalogue.DICE) * entry.render)
        check_metric(entry.metric, catalogue.DATASETS[name].classes)
        return _download(catalogue.DATASETS[name])


def paintings(config: Config) -> ImageSet:
    styles, path = config.styles, config.styles.path
    if not path:
        count = styles.render
        return _rendered("paintings", count, count) if count else _download(catalogue.PAINTINGS)

    def find() -> dict[str, Any]:
        files = sets.read_paintings(open_tree(folder))
        digests, names = files.digests, list(files.found.labels)
        count, images = styles.shards_for(len(names)), _described(files, path)
        title = images.title
        if others := len(files.tree.images) - len(names):
            title += f", without {others:,} that are Kaggle's copies or test paintings"
        source = {"kind": "folder", "id": digest(digests), "reader": files.pixels.reader}
        shards = [digest({n: digests[n] for n in names[start::count]}) for start in range(count)]
        described = images.model_dump(mode="json", exclude={"found", "white_level"})
        return described | {"source": source, "shards": shards, "title": title}

    try:
        folder = Folder(path)
        key = digest(__version__, str(path), folder.signatures, styles.shard_size)
        return ImageSet(**scan.remembered("paintings", key, find, [folder]))
    except UserError as error:
        raise UserError(f"styles.path: {error}") from error


def _rendered(what: str, number: int, count: int) -> ImageSet:
    source = Source(kind="rendered", id=f"{what}-{number}-v{RENDER_VERSION}")
    title = f"{count:,} synthetic {what}"
    return ImageSet(source=source, count=count, size=count * RENDERED_BYTES, title=title)


def _download(download: catalogue.Download) -> ImageSet:
    source = Source(kind="download", id=download.handle)
    size = int(download.gigabytes * 1e9)
    return ImageSet(source=source, count=download.images, size=size, title=download.title)
