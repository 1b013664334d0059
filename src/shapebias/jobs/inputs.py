"""This module opens a task's inputs, and fills the cache entry that the task produces."""

import logging
import os
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from shapebias.common import cache
from shapebias.common.digests import MISSING
from shapebias.common.errors import UserError
from shapebias.data.index import Index
from shapebias.data.io.shards import Shards
from shapebias.data.io.trees import Tree, open_tree
from shapebias.spec.frozen import ImageSet
from shapebias.spec.registry.regimes import BASE, STYLIZED
from shapebias.spec.specs import Spec
from shapebias.study.stages.data import FetchWeights, GetImages, Pack
from shapebias.study.stages.evaluate import Predict
from shapebias.study.stages.train import Train
from shapebias.study.storage import entries
from shapebias.study.tasks import CachedTask, S

IMAGES = "images"  # the subfolder of a cache entry with downloaded or rendered images

log = logging.getLogger(__name__)


def ready(task: CachedTask[S]) -> CachedTask[S]:
    """Return the task if its cache entries are intact, and raise a `UserError` otherwise."""
    if problem := task.problem():
        purged = f"{problem.path} has been purged since the study started"
        what = purged if problem.what == MISSING else problem
        raise UserError(f"{what}. Run the same command again to rebuild it.")
    return task


def open_index(task: Pack) -> Index:
    ready(task)
    return task.index()


def fill(task: CachedTask[Spec], title: str, make: cache.Make) -> None:
    """Build the task's cache entry by calling `make` on a folder, unless the entry is intact."""
    about = {"title": title, "spec": task.spec.model_dump()}
    if cache.fill(task.folder, about, make, entries.problem_in):
        entries.trust(task.folder)


def open_images(images: ImageSet, source: GetImages | None) -> Tree:
    """Open the images that the task `source` downloaded or rendered, or else the user's own."""
    root = ready(source).folder / IMAGES if source else images.path
    assert root
    return open_tree(root)


def changed(images: ImageSet) -> UserError:
    """Return the error for a user's images that were edited after the study started.

    A cache entry is named after the files that the driver hashed, so it must not hold other ones.
    """
    return UserError(
        f"{images.path} has changed since the study started. Run the same command again."
    )


def weights_file(task: FetchWeights) -> Path:
    return next(ready(task).folder.glob("weights.*"))


def open_domains(task: Train | Predict, domains: Iterable[str]) -> dict[str, Shards]:
    """Open the task's image shards for each requested domain (original or stylized images)."""
    sources = {BASE: task.photos, STYLIZED: task.stylized}
    shards = {}
    for domain in domains:
        source = sources[domain]
        assert source
        shards[domain] = open_shards(ready(source).entries, task.study.config.local_disk)
    return shards


def open_shards(folders: Sequence[Path], local_disk: str | None) -> Shards:
    """Open the image shards in `folders`, after copying them to `local_disk` if that is set.

    The copies are deleted as soon as they are memory-mapped, so even a killed job leaves none
    behind. If copying fails, the shards are read from the cache.
    """
    if local_disk:
        try:
            with tempfile.TemporaryDirectory(dir=os.path.expandvars(local_disk)) as folder:
                copies = [Path(shutil.copytree(e, Path(folder, e.name))) for e in folders]
                log.info("Staged %d cache entries to %s", len(copies), folder)
                return Shards(copies)
        except OSError as error:
            log.warning("Reading from the cache, because local_disk cannot be used: %s", error)
    return Shards(folders)
