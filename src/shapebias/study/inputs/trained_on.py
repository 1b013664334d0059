"""This module finds which images a run was trained or validated on, from its study's files."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from shapebias.common import cache
from shapebias.common.errors import UserError
from shapebias.data.index import Index, read_index
from shapebias.data.splits.kept_split import EarlierSplit
from shapebias.data.splits.seen import Seen
from shapebias.spec import exports, paths, records
from shapebias.spec.frozen import ImageSet, Study
from shapebias.spec.specs import RunSpec, TargetSpec
from shapebias.study.inputs import thumbnails
from shapebias.study.stages.data import PackTarget
from shapebias.study.storage.frozen_files import read_study

DEPTH = len(("results", "runs", "dataset", "model", "regime", "setting", "seed"))
NO_MANIFEST = (
    "No manifest lists the training images of {}, so they cannot be left out. Any that are among "
    "your test images will inflate its scores. Use the run inside its study's folder."
)


def run_folder(path: Path | None) -> Path | None:
    """Return the folder of the training run that a path points to, or None if there is none."""
    folder = path.parent if path and path.name in (records.RUN, records.MODEL) else path
    return folder if folder and (folder / records.RUN).exists() else None


def seen_by(model: Path | None) -> Seen | None:
    """Return the images that a model was trained or validated on, as far as they can be found.

    The result is None if shapebias did not train the model.
    """
    if run := run_folder(model):
        return trained_on(run)
    is_export = model and exports.read_config(model)
    return Seen(set(), None, NO_MANIFEST.format(model)) if is_export else None


def place_of(run: Path) -> tuple[Path, str] | None:
    """Return the folder of a run's study and the name of its dataset, going by the run's path."""
    parents = run.resolve().parents
    return (parents[DEPTH - 1], parents[3].name) if len(parents) >= DEPTH else None


@dataclass(frozen=True)
class Packed:
    """This says where in a study's cache the images of a run's dataset are stored."""

    images: ImageSet
    index: Index
    entry: Path


def _studies(folder: Path) -> Iterator[Study]:
    """Yield each readable copy of a study that was started in a folder."""
    for file in sorted((folder / paths.STATE / "studies").glob("*.json")):
        with contextlib.suppress(UserError, OSError):
            yield read_study(file)


def packed_dataset(run: Path, spec: RunSpec) -> Packed | None:
    """Return the dataset that a run was trained on, or None if its study's cache lacks it."""
    if not (place := place_of(run)):
        return None
    folder, dataset = place
    for study in _studies(folder):
        with contextlib.suppress(UserError, OSError):
            if dataset not in study.datasets or study.split(dataset) != spec.split:
                continue
            entry, images = (
                folder / study.config.cache / "pack" / spec.photos.digest,
                study.datasets[dataset],
            )
            if not cache.missing_in(entry, cache.read_marker(entry)):
                return Packed(images, replace(read_index(entry), groups=images.groups), entry)
    return None


def trained_on(run: Path) -> Seen:
    """Return the images that a run was trained or validated on.

    These are the dataset's images, and any target images that the run used.
    """
    record = records.read_record(run / records.RUN)
    assert record
    seen = _of_the_dataset(run, spec := records.spec_of(record))
    for target in filter(None, (spec.unlabelled, spec.target_validation)):
        seen = seen.together_with(_of_the_target(run, target))
    return seen


def _of_the_target(run: Path, spec: TargetSpec) -> Seen:
    """Return a set of target images, with their thumbnails if the study's cache still has them."""
    if not (place := place_of(run)):
        return Seen(set())
    folder, dataset = place
    for study in _studies(folder):
        for target in (t for t in study.targets_of(dataset).values() if t.spec == spec):
            digests = {sha256 for part in target.parts for sha256 in part.files.values()}
            entry = folder / study.config.cache / PackTarget.rule / spec.digest
            with contextlib.suppress(UserError, OSError):
                return Seen(digests, thumbnails.of_target(read_index(entry).samples, entry, folder))
            note = (
                "The run's target images are not in the cache, so resized copies cannot be found."
            )
            return Seen(digests, None, note)
    return Seen(set(), None, NO_MANIFEST.format(run))


def _of_the_dataset(run: Path, spec: RunSpec) -> Seen:
    """Return the images of its dataset that a run was trained or validated on.

    They are looked up in the study's cache, or failing that in the CSV files that list the study's
    splits. If neither can be found, the result lists no images and holds a warning for the user.
    """
    place = place_of(run)
    if place and (packed := packed_dataset(run, spec)):
        splits = packed.index.partition(spec.split).splits
        seen = [sample for sample in packed.index.samples if splits[sample.id] != "test"]
        images = thumbnails.of_packed(packed.images, seen, packed.entry, place[0])
        return Seen({sample.sha256 for sample in images.samples}, images)
    if place and (digests := _from_the_manifests(*place)):
        note = (
            "The run's dataset is missing from the cache, so resized copies cannot be found. "
            "Every training or validation file in any manifest of its study is left out."
        )
        return Seen(digests, None, note)
    return Seen(set(), None, NO_MANIFEST.format(run))


def _from_the_manifests(folder: Path, dataset: str) -> set[str]:
    """Return the SHA-256 of each image that a study has ever used for training or validation.

    The images come from the dataset's manifests, which are the CSV files that list its current and
    earlier splits. A manifest does not say which runs used its split, so all of them count.
    """
    current = folder.glob(paths.DATA_FILES["manifest"].format(dataset=dataset))
    files = (*current, *(folder / paths.MANIFESTS.format(dataset=dataset)).glob("*.csv"))
    return {row.sha256 for file in files for row in EarlierSplit(file).rows if row.split != "test"}
