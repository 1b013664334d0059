"""Stamps of the tables, the example images and the manifests.

These files keep their paths when the study changes, and Snakemake notices such a change only while
its own metadata survives. After a change the expected stamp is missing, so it makes them again.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from shapebias import __version__
from shapebias.common.digests import Problem, digests_of, problems_in
from shapebias.common.files import recording_writes, write_json
from shapebias.common.hashing import digest
from shapebias.spec import paths
from shapebias.spec.config.fields import merge
from shapebias.spec.frozen import Study
from shapebias.study.graph import Graph
from shapebias.study.storage.damage import read_if_intact

FORMAT = 1
# No stamp covers these parts of the frozen study, which say where it runs and how far it has got.
MACHINE: dict[str, Any] = {
    "config": dict.fromkeys(("cache", "container", "local_disk", "speed"), True)
    | {"train": {"device": True}},
    "gpu_setup": True,
    "provisional": True,
}
# Only the tables' stamp covers these, so that a wider search repeats no check of the images.
AXES = ("learning_rates", "weight_decay", "gamma", "dann_lambda", "seeds")
SEARCH = {"config": {"search": True, "grid": dict.fromkeys(AXES, True)}}


@lru_cache(maxsize=4)
def _digest(graph: Graph, is_of_tables: bool) -> str:
    # The driver must get the same text as a job, which reads the study from its file.
    study = Study.model_validate(graph.study.model_dump(mode="json"))
    text = study.model_dump_json(exclude=MACHINE if is_of_tables else merge(MACHINE, SEARCH))
    # The jobs' names also hold the version of each kind of job.
    jobs = [task.output for task in (*graph.packs.values(), *graph.stylized.values())]
    if is_of_tables:
        jobs += map(graph.cell_digest, graph.cells)
    return digest(__version__, text, jobs)[:16]


def stamp(graph: Graph, product: str, part: str = "all") -> str:
    """Return the path of the stamp of `product`: "tables", "examples" or "manifest"."""
    return f"results/receipts/{product}/{part}/{_digest(graph, product == 'tables')}.stamp"


def is_current(graph: Graph, product: str, part: str = "all") -> bool:
    return Path(stamp(graph, product, part)).exists()


@contextmanager
def stamped(graph: Graph, product: str, part: str = "all", complete: bool = True) -> Iterator[None]:
    """Delete a product's stamps, and stamp the files that the block writes if it is `complete`."""
    path = Path(stamp(graph, product, part))
    for earlier in path.parent.glob("*.stamp"):
        earlier.unlink()
    with recording_writes() as written:
        yield
    if complete:
        names = {str(file) for file in written if file.is_relative_to(paths.RESULTS)}
        write_json(path, {"format": FORMAT, "digests": digests_of(Path(), sorted(names))})


def problems() -> Iterator[tuple[Path, Problem]]:
    """Yield each stamped file that is missing or has changed, after the path of its stamp."""
    for path in sorted(paths.RESULTS.glob("receipts/*/*/*.stamp")):
        if record := read_if_intact(path):
            yield from ((path, problem) for problem in problems_in(Path(), record["digests"]))
        elif path.stat().st_size:  # The stamps of release 0.1 are empty.
            yield path, Problem(path, "is damaged")
