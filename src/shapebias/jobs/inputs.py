"""Opening what a task needs, and filling the cache entry that it makes."""

import logging
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from shapebias.data.shards import Shards
from shapebias.data.trees import Tree, open_tree
from shapebias.errors import UserError
from shapebias.study import cache
from shapebias.study.frozen import Pictures, Study
from shapebias.study.regimes import BASE
from shapebias.study.tasks import Task

IMAGES = "images"  # the folder of a download's or a rendering's entry

log = logging.getLogger(__name__)


def ready(task: Task) -> Task:
    if not task.is_done():
        raise UserError(
            f"{task.folder} has been purged since the study started. "
            "Run the same command again to refill it."
        )
    return task


def gather(_: Study, task: Task) -> None:
    ready(task)


def fill(task: Task, title: str, make: Callable[[Path], None]) -> None:
    cache.fill(task.folder, {"title": title, "spec": task.spec.model_dump()}, make)


def open_pictures(pictures: Pictures, task: Task) -> Tree:
    return open_tree(pictures.path or ready(task.needs["source"]).folder / IMAGES)


def changed(pictures: Pictures) -> UserError:
    """An entry is named by the files that the driver saw, and must hold no others."""
    return UserError(
        f"{pictures.path} has changed since the study started. Run the same command again."
    )


def weights_file(entry: Path) -> Path:
    return next(entry.glob("weights.*"))


def open_domains(study: Study, task: Task, domains: Iterable[str]) -> dict[str, Shards]:
    needs = {domain: task.needs["photos" if domain == BASE else domain] for domain in domains}
    disk = study.config.local_disk
    return {domain: open_shards(ready(need).entries, disk) for domain, need in needs.items()}


def open_shards(entries: Sequence[Path], local_disk: str | None) -> Shards:
    """Copies are unlinked once mapped, so that even a killed job leaves none behind."""
    if local_disk:
        try:
            with tempfile.TemporaryDirectory(dir=os.path.expandvars(local_disk)) as folder:
                copies = [Path(shutil.copytree(e, Path(folder, e.name))) for e in entries]
                log.info("Staged %d cache entries to %s", len(copies), folder)
                return Shards(copies)
        except OSError as error:
            log.warning("Reading from the cache, as local_disk cannot be used: %s", error)
    return Shards(entries)
