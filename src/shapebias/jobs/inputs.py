"""Opens a job's inputs, and writes its results into the cache."""

import logging
import os
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from shapebias.common import cache
from shapebias.common.digests import MISSING
from shapebias.common.errors import UserError
from shapebias.data.io.opening import open_tree
from shapebias.data.io.shards import Shards
from shapebias.data.io.trees import Tree
from shapebias.data.splits.partition import Sample
from shapebias.spec.frozen import ImageSet
from shapebias.spec.registry.regimes import BASE, STYLIZED, UNLABELLED
from shapebias.spec.specs import Spec
from shapebias.study.stages.data import FetchWeights, GetImages
from shapebias.study.stages.evaluate import Predict
from shapebias.study.stages.train import Train
from shapebias.study.storage import entries
from shapebias.study.tasks import CachedTask, S

IMAGES = "images"  # the subfolder of a cache entry with downloaded or rendered images

log = logging.getLogger(__name__)


def ready(task: CachedTask[S]) -> CachedTask[S]:
    """Return an earlier task, or raise a `UserError` unless its cache entries are intact."""
    if problem := task.problem():
        purged = f"{problem.path} has been purged since the study started"
        what = purged if problem.what == MISSING else problem
        raise UserError(f"{what}. Run the same command again to rebuild it.")
    return task


def fill(task: CachedTask[Spec], title: str, make: cache.Make) -> None:
    """Call `make` to write a task's cache entry, unless an intact one is there."""
    about = {"title": title, "spec": task.spec.model_dump()}
    if cache.fill(task.folder, about, make, entries.problem_in):
        entries.trust(task.folder)


def open_images(images: ImageSet, source: GetImages | None) -> Tree:
    """Open the images that the job `source` downloaded or drew, or the user's own if it is None."""
    root = ready(source).folder / IMAGES if source else images.path
    assert root
    return open_tree(root)


def changed(path: Path | None) -> UserError:
    """Return the error for images that no longer have the hash that names their cache entry."""
    return UserError(f"{path} has changed since the study started. Run the same command again.")


def weights_file(task: FetchWeights) -> Path:
    return next(ready(task).folder.glob("open_clip_model.*" if task.is_clip else "weights.*"))


def open_domains(task: Train | Predict, domains: Iterable[str]) -> dict[str, Shards]:
    sources = {BASE: task.photos, STYLIZED: task.stylized}
    shards = {}
    for domain in domains:
        source = sources[domain]
        assert source
        shards[domain] = open_shards(ready(source).entries, task.study.config.local_disk)
    return shards


def open_target(task: Train, key: str) -> tuple[list[Sample], Shards]:
    """Return a key's target images under their files' hashes, since a path can hold a label."""
    files = task.study.targets_of(task.photos.dataset)[key].files
    samples, images = {}, Shards([])
    for pack in (pack for pack in task.targets if pack.set in files):
        shards = open_shards(ready(pack).entries, task.study.config.local_disk)
        for row in (row for row in pack.table().images_of(pack.set) if row.path in files[pack.set]):
            name, label = row.sha256, "" if key == UNLABELLED else row.label
            if label or key == UNLABELLED:
                sample = Sample(name, name, label, "", "", name, "", row.width, row.height)
                samples[name] = sample._replace(set=pack.set)
                images.add(name, shards, row.id)
    return sorted(samples.values()), images


def files_of(shards: Shards, samples: Sequence[Sample]) -> dict[str, bytes]:
    """Return the files of these images, by their paths."""
    return {sample.path: shards[sample.id] for sample in samples}


def open_shards(folders: Sequence[Path], local_disk: str | None) -> Shards:
    """Open cache entries, from copies on `local_disk` if that is set.

    The copies are deleted once they are memory-mapped, so even a killed job leaves none behind.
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
