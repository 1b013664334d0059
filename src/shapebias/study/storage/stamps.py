"""This module writes stamps, which are files that show whether report files are up to date.

The tables, example images and lists of each image's split (manifests) keep their paths when the
study changes. Snakemake notices such a change only while its own metadata survives. So each also
gets a stamp, which is named by a hash of the study's settings. After a change the expected stamp is
missing, and Snakemake makes the files again. A stamp holds the checksums of those files.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from shapebias import __version__
from shapebias.common.digests import Problem, digests_of, problems_in
from shapebias.common.files import recording_writes, write_json
from shapebias.common.hashing import digest
from shapebias.spec import paths
from shapebias.study.graph import Graph
from shapebias.study.storage.damage import read_if_intact

FORMAT = 1


def stamp(graph: Graph, product: str, part: str = "all") -> str:
    """Return the path of the file (stamp) whose existence shows that some results are up to date.

    `product` says which results: "tables", "examples" (example images) or "manifest" (the list of
    each image's split). The file is named by a hash of all that they depend on.
    """
    study = graph.study
    facts: list[object] = [task.output for task in graph.packs.values()]
    facts += [study.split(name).digest for name in study.datasets]
    if product != "examples":
        facts += [__version__, study.config.train.image_size, study.tables]
        facts += [study.config.datasets[name].augmentation.plain_crop for name in study.datasets]
    if product != "manifest":
        facts += [
            __version__,
            study.config.train.framing,
            study.config.train.image_size,
            study.stylizer(),
            [task.spec.digest for task in graph.stylized.values()],
        ]
        facts += [images.title for images in study.datasets.values()]
        facts += [weights.title for weights in study.models.values()]
    if product == "tables":
        facts += [graph.cell_digest(cell) for cell in graph.cells]
        facts += [[study.config.datasets[name].metric for name in study.datasets]]
        facts += [study.config.datasets[name].good_enough.model_dump() for name in study.datasets]
    return f"results/receipts/{product}/{part}/{digest(*facts)[:16]}.stamp"


def is_current(graph: Graph, product: str, part: str = "all") -> bool:
    """Return whether the tables, example images or list of splits match the current settings."""
    return Path(stamp(graph, product, part)).exists()


@contextmanager
def stamped(graph: Graph, product: str, part: str = "all", complete: bool = True) -> Iterator[None]:
    """Mark the result files that the `with` block writes as up to date for the current settings.

    The mark is a stamp, which is a file that lists their checksums. Old stamps of these results are
    deleted first. The new stamp is written after the block, unless `complete` is false.
    """
    path = Path(stamp(graph, product, part))
    for earlier in path.parent.glob("*.stamp"):
        earlier.unlink()
    with recording_writes() as written:
        yield
    if complete:
        names = {str(file) for file in written if file.is_relative_to(paths.RESULTS)}
        write_json(path, {"format": FORMAT, "digests": digests_of(Path(), sorted(names))})


def all_stamps() -> list[Path]:
    return sorted(paths.RESULTS.glob("receipts/*/*/*.stamp"))


def problems_under(path: Path) -> Iterator[Problem]:
    """Yield a problem for each result file that is missing or has changed since it was written.

    `path` is the stamp file that lists those results with their checksums.
    """
    if path.stat().st_size:  # An empty stamp lists no files.
        record = read_if_intact(path)
        yield from (
            problems_in(Path(), record["digests"]) if record else [Problem(path, "is damaged")]
        )
