"""Reuse the split, target images or run names of an earlier study, to spare its runs."""

import contextlib
from collections.abc import Mapping

from shapebias.common.errors import UserError
from shapebias.data.sets.safe_split import Split
from shapebias.data.sets.table import ImageTable
from shapebias.spec.config.study_file import Config
from shapebias.spec.frozen import EXTRA, ImageSet, TargetImages
from shapebias.spec.specs import Source, SplitSpec
from shapebias.study.inputs.sets import table_as_trained
from shapebias.study.storage.frozen_files import frozen_files, read_studies, upgraded_files


def stored_split(dataset: str, source: Source, wanted: SplitSpec) -> Split | None:
    """Return the split that an earlier release made of these images, with its groups."""
    for study in read_studies(upgraded_files()):
        images = study.datasets.get(dataset)
        if images and images.split and images.source.digest == source.digest:
            keys = {"seed", "mode", "group_pattern"}
            if images.split.model_dump(include=keys) == wanted.model_dump(include=keys):
                return Split(images.split, images.groups)
    return None


def stored_targets(
    config: Config, dataset: str, key: str, sets: Mapping[str, ImageSet]
) -> TargetImages | None:
    """Return the target images that an earlier release drew from these extra test sets."""

    def settings(config: Config, sets: Mapping[str, ImageSet]) -> object:
        entry = config.datasets[dataset]
        drawn = {EXTRA + name for name in getattr(entry, key)} & sets.keys()
        sources = {name: sets[name].source.digest for name in drawn}
        return config.seed, entry.unlabelled, getattr(entry, key), sources

    for study in read_studies(upgraded_files()):
        stored = study.targets_of(dataset).get(key) if dataset in study.datasets else None
        is_drawn = stored and all(name.startswith(EXTRA) for name in stored.files)
        if is_drawn and settings(study.config, study.sets_of(dataset)) == settings(config, sets):
            return stored
    return None


def name_of_runs(
    dataset: str, source: Source, table: ImageTable
) -> tuple[Source, SplitSpec] | None:
    """Return what names the runs of the latest study with these training and validation images.

    A run's name covers the test images too, although training never sees them.
    """

    def used(source: Source, table: ImageTable) -> object:
        rows = (*table.split("train"), *table.split("val"))
        pixels = source.conversion.digest, source.reader
        return pixels, [(s.id, s.sha256, s.label, s.role) for s in rows]

    wanted = used(source, table)
    for study in read_studies(frozen_files()):
        with contextlib.suppress(UserError, OSError):
            images = study.datasets.get(dataset)
            if images and used(images.source, table_as_trained(study, dataset)) == wanted:
                return images.trained_as or (images.source, study.split(dataset))
    return None
