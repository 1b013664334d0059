"""Finds which images a run was trained or validated on, from its study's files."""

import contextlib
from pathlib import Path
from typing import NamedTuple

from shapebias.common.errors import UserError
from shapebias.data.sets.roles import Seen
from shapebias.data.sets.table import ImageTable
from shapebias.data.splits.kept_split import EarlierSplit
from shapebias.spec import exports, paths, records
from shapebias.spec.frozen import Study
from shapebias.spec.registry.regimes import BASE
from shapebias.spec.specs import ModelSpec
from shapebias.study import grid
from shapebias.study.inputs import sets
from shapebias.study.storage.frozen_files import frozen_files, read_studies

DEPTH = len(("results", "runs", "dataset", "model", "regime", "setting", "seed"))
NO_MANIFEST = (
    "No manifest lists the training images of {}, so they cannot be left out. Any that are among "
    "your test images will inflate its scores. Use the run inside its study's folder."
)
NO_IMAGES = "The run's images are missing from the cache, so resized copies cannot be found."


def run_folder(path: Path | None) -> Path | None:
    folder = path.parent if path and path.name in (records.RUN, records.MODEL) else path
    return folder if folder and (folder / records.RUN).exists() else None


def seen_by(model: Path | None) -> Seen | None:
    """Return the images that a model has seen, or None if shapebias did not train it."""
    if run := run_folder(model):
        return trained_on(run)
    is_export = model and exports.read_config(model)
    return Seen(note=NO_MANIFEST.format(model)) if is_export else None


def place_of(run: Path) -> tuple[Path, str] | None:
    """Return the folder of a run's study and the name of its dataset, going by the run's path."""
    parents = run.resolve().parents
    return (parents[DEPTH - 1], parents[3].name) if len(parents) >= DEPTH else None


class Origin(NamedTuple):
    """The study that made a run, and the table of the run's images."""

    folder: Path
    study: Study
    dataset: str
    table: ImageTable


def origin_of(run: Path, spec: ModelSpec) -> Origin | None:
    """Return where a run comes from, or None if its study no longer knows its images."""
    if not (place := place_of(run)):
        return None
    folder, dataset = place
    targets = set(spec.targets)
    wanted = [spec.photos.digest, spec.split.digest]
    with contextlib.chdir(folder):
        for study in (own for one in read_studies(frozen_files()) for own in one.each_fold()):
            with contextlib.suppress(UserError, OSError):
                if (
                    dataset in study.datasets
                    and [own.digest for own in grid.trained_on(study, dataset)] == wanted
                    and targets <= {own.spec for own in study.targets_of(dataset).values()}
                ):
                    return Origin(folder, study, dataset, sets.table_as_trained(study, dataset))
    return None


def trained_on(run: Path) -> Seen:
    """Return a run's training, validation and target images, from its table or the manifests."""
    record = records.read_record(run / records.RUN)
    assert record
    spec = records.spec_of(record)
    if not (origin := origin_of(run, spec)):
        place = place_of(run) if spec.split.fold <= 1 else None  # A manifest shows the first fold.
        digests = _from_the_manifests(*place) if place else set()
        if not digests:
            return Seen(note=NO_MANIFEST.format(run))
        note = "Every training or validation file in any manifest of its study is left out."
        return Seen(digests, (), f"{NO_IMAGES} {note}")
    folder, study, dataset, table = origin
    used = {BASE: {s.path: s.sha256 for s in (*table.split("train"), *table.split("val"))}}
    for target in study.targets_of(dataset).values():
        if target.spec in spec.targets:
            used |= {name: used.get(name, {}) | own for name, own in target.files.items()}
    images = []
    for name, files in used.items():
        with contextlib.chdir(folder), contextlib.suppress(UserError, OSError):
            images.append(sets.open_set(study, dataset, name).only(files))
    digests = {sha256 for files in used.values() for sha256 in files.values()}
    return Seen(digests, images, "" if len(images) == len(used) else NO_IMAGES)


def _from_the_manifests(folder: Path, dataset: str) -> set[str]:
    """Return the hashes of all manifests' training and validation images.

    A manifest does not say which runs used its split, so all of them count.
    """
    current = folder.glob(paths.DATA_FILES["manifest"].format(dataset=dataset))
    files = (*current, *(folder / paths.MANIFESTS.format(dataset=dataset)).glob("*.csv"))
    return {row.sha256 for file in files for row in EarlierSplit(file).rows if row.split != "test"}
