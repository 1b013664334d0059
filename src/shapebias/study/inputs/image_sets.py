"""This module identifies and checks a study's datasets, extra test sets and paintings."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from shapebias.common.errors import UserError
from shapebias.common.hashing import UNREADABLE
from shapebias.data.io.depth import FULL_RANGE
from shapebias.data.io.opening import open_tree
from shapebias.data.io.paintings import paintings_in
from shapebias.data.io.survey import Survey
from shapebias.data.io.trees import Tree
from shapebias.data.layouts.labelled import Labelled, match_classes
from shapebias.data.layouts.recognise import find_labelled
from shapebias.data.splits.kept_split import EarlierSplit
from shapebias.data.splits.partition import Sample, partition
from shapebias.data.splits.stratified import check_classes, check_metric
from shapebias.spec import paths
from shapebias.spec.config.datasets import Dataset
from shapebias.spec.config.study_file import Config
from shapebias.spec.frozen import FoundLayout, ImageSet
from shapebias.spec.registry import catalogue
from shapebias.spec.specs import RENDER_VERSION, Conversion, Source
from shapebias.study.inputs import default_split, scan
from shapebias.study.inputs.rejects import check_rejected

RENDERED_BYTES = 10_000


@contextmanager
def under_key(key: str) -> Iterator[None]:
    """Prefix any `UserError` raised inside the block with the study-file key that caused it."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{key}: {error}") from error


def read_dataset(config: Config, name: str, tree: Tree) -> Labelled:
    """Return the label of each image in a dataset, and which images must stay in one split.

    The main Snakemake process and the job that copies the dataset into the cache both call this
    function, because they must get the same result.
    """
    found = find_labelled(tree, config.datasets[name])
    split = config.split(name)
    if not split.group_pattern:
        found.keep_copies_together(split.mode)
    return found


def earlier_split(config: Config, name: str) -> EarlierSplit | None:
    """Return the earlier train/validation/test split that the user wants to keep, or None.

    The dataset's key `keep_split` gives the path of a CSV file that lists each image's split.
    """
    if not (manifest := config.datasets[name].keep_split):
        return None
    if manifest.resolve() == Path(paths.DATA_FILES["manifest"].format(dataset=name)).resolve():
        raise UserError(
            f"`keep_split` names {manifest}, which this study replaces. Name a copy of it, such "
            f"as the last one in {paths.MANIFESTS.format(dataset=name)}."
        )
    return EarlierSplit(manifest)


def conversion_beside(entry: Dataset, main: ImageSet, pixels: Survey) -> Conversion:
    """Return how to convert further images to 8 bits, which is as the dataset's own if possible."""
    given = entry.conversion.with_defaults(main.source.conversion)
    if not entry.white_level and pixels.peak > (given.white_level or FULL_RANGE):
        given = given.model_copy(update={"white_level": None})
    conversion = pixels.conversion(given)
    if not entry.value_range:
        pixels.check_range(conversion)
    return conversion


def extra_tests(config: Config, dataset: str, main: ImageSet) -> dict[str, ImageSet]:
    """Hash a dataset's extra test sets, and check that their classes match the dataset's."""
    return {
        name: labelled_set(config, dataset, main, path, f"extra_tests.{name}")
        for name, path in config.datasets[dataset].extra_tests.items()
    }


def labelled_set(config: Config, dataset: str, main: ImageSet, path: Path, key: str) -> ImageSet:
    """Hash the further labelled images that a dataset's `key` names, and check their classes."""
    entry = config.datasets[dataset]

    def examine(tree: Tree) -> dict[str, Any]:
        found = find_labelled(tree)
        if main.found:
            match_classes(found.labels.values(), main.found.classes)
        digests = scan.content_digests(tree, list(found.labels))
        pixels = scan.surveyed(tree, digests, entry.pages)
        if pixels.with_pages:  # Every image of a test set is scored, so none may be rejected.
            raise UserError(f"{pixels.with_pages[0]}.")
        conversion = conversion_beside(entry, main, pixels)
        identity = scan.dataset_identity(found, digests)
        return _facts(tree, digests, pixels, identity, **dict(conversion))

    with under_key(f"datasets.{dataset}.{key}"):
        return _own(
            path, scan.examined(path, [main.source.digest, entry.conversion.digest], (), examine)
        )


def open_labelled(images: ImageSet) -> tuple[Tree, Labelled, list[Sample]]:
    """Return the files, labels and samples of an extra test set, or of a folder for validation."""
    assert images.path
    found = find_labelled(tree := open_tree(images.path))
    found.join_all_groups()
    return tree, found, sorted(found.samples(scan.content_digests(tree, list(found.labels))))


def dataset(config: Config, name: str, is_preview: bool) -> ImageSet:
    """Describe and hash a dataset, and check that its images can be split and scored."""
    entry = config.datasets[name]

    def examine(tree: Tree) -> dict[str, Any]:
        found = read_dataset(config, name, tree)
        check_rejected(config, name, len(found.labels), found.rejected, is_preview)
        classes = sorted(set(found.labels.values()))
        check_classes(found.labels.values())
        check_metric(entry.metric, len(classes))
        digests = scan.content_digests(tree, list(found.labels))
        readable = [p for p in found.samples(digests) if p.sha256 != UNREADABLE]
        if not (kept := earlier.of(readable) if earlier else {}) and earlier:
            raise UserError(f"`keep_split`: {entry.keep_split} lists none of these images.")
        # Trying the split here makes an impossible one fail before any job starts.
        partition(readable, config.split(name), kept=kept)
        pixels = scan.surveyed(tree, digests, entry.pages)
        conversion = pixels.conversion(entry.conversion)
        if not entry.white_level:
            pixels.check_white(conversion)
        if not entry.value_range:
            pixels.check_range(conversion)
        notes = [*found.notes, *pixels.notes(conversion)]
        if earlier:
            notes.append(f"{len(kept):,} images keep their split from {entry.keep_split}.")
        layout = FoundLayout(
            layout=found.layout,
            classes=classes,
            orphans=found.orphans,
            skipped=found.skipped,
            notes=notes,
            subjects=found.subjects,
        )
        identity, manifest = scan.dataset_identity(found, digests), earlier and earlier.digest
        facts = _facts(tree, digests, pixels, identity, **dict(conversion), kept_split=manifest)
        facts |= default_split.settle(
            config, name, tree, readable, found.subjects, conversion, kept
        )
        return facts | {"found": layout.model_dump()}

    with under_key(f"datasets.{name}"):
        if entry.path:
            earlier = earlier_split(config, name)
            options = [name, entry.model_dump(mode="json"), config.split(name).digest]
            tables = [*entry.table, *filter(None, [entry.keep_split])]
            return _own(entry.path, scan.examined(entry.path, options, tables, examine))
        if entry.render:
            check_classes(catalogue.DICE * entry.render)
            return _rendered("dice", entry.render, len(catalogue.DICE) * entry.render)
        check_metric(entry.metric, catalogue.DATASETS[name].classes)
        return _download(catalogue.DATASETS[name])


def paintings(config: Config) -> ImageSet:
    """Describe and hash the paintings for style transfer, be they local, drawn or downloaded."""
    styles = config.styles

    def examine(tree: Tree) -> dict[str, Any]:
        names = paintings_in(tree)
        digests = scan.content_digests(tree, names)
        count = styles.shards_for(len(digests))
        parts = ({name: digests[name] for name in names[n::count]} for n in range(count))
        shards = {"shards": [scan.paintings_identity(part) for part in parts]}
        # A painting is used as Pillow shows it, so further pages or frames do not matter.
        pixels = scan.surveyed(tree, digests, None)
        facts = _facts(tree, digests, pixels, scan.paintings_identity(digests)) | shards
        if others := len(tree.images) - len(names):
            facts["remark"] = f", without {others:,} that are Kaggle's copies or test paintings"
        return facts

    if styles.path:
        with under_key("styles.path"):
            return _own(styles.path, scan.examined(styles.path, styles.shard_size, (), examine))
    if styles.render:
        return _rendered("paintings", styles.render, styles.render)
    return _download(catalogue.PAINTINGS)


def _facts(
    tree: Tree, digests: dict[str, str], pixels: Survey, identity: str, **more: object
) -> dict[str, Any]:
    """Return the identity, number and total size of a user's image files, as `ImageSet` fields."""
    source = {"kind": "folder", "id": identity, "reader": pixels.reader, **more}
    size = sum(tree.sizes[name] for name in digests)
    return {"source": source, "count": len(digests), "size": size}


def _own(path: Path, facts: dict[str, Any]) -> ImageSet:
    """Return a description of the images in a user's own folder or archive, with a title."""
    title = f"{facts['count']:,} files in {path.resolve().name}{facts.pop('remark', '')}"
    return ImageSet(title=title, path=path, **facts)


def _rendered(what: str, number: int, count: int) -> ImageSet:
    source = Source(kind="rendered", id=f"{what}-{number}-v{RENDER_VERSION}")
    title = f"{count:,} synthetic {what}"
    return ImageSet(source=source, count=count, size=count * RENDERED_BYTES, title=title)


def _download(download: catalogue.Download) -> ImageSet:
    source = Source(kind="download", id=download.handle)
    size = int(download.gigabytes * 1e9)
    return ImageSet(source=source, count=download.images, size=size, title=download.title)
