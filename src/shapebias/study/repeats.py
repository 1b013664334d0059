"""This module tells the user which finished runs must be retrained after the split changes."""

from collections.abc import Iterator
from pathlib import Path

from shapebias.common.grouping import group_by
from shapebias.spec import records
from shapebias.spec.specs import SplitSpec
from shapebias.study.graph import Graph
from shapebias.study.stages.train import Train
from shapebias.study.storage import damage

DATA_FIELDS = {"split": True, "photos": True, "stylized": {"photos"}}


def repeat_notes(graph: Graph) -> Iterator[str]:
    """Yield lines that list the finished runs that will be trained again, and say why.

    The lines only inform the user, and have no effect on which jobs run.
    """
    for dataset in graph.packs:
        for split, runs in group_by(_repeated(graph, dataset), lambda run: run[1]).items():
            yield _reason(graph, dataset, split)
            yield from (f"  {folder}" for folder, _ in runs)


def _repeated(graph: Graph, dataset: str) -> Iterator[tuple[Path, SplitSpec]]:
    """Yield each finished run that will be trained again because the data split has changed.

    Each item is the run's folder and the split that it used.
    """
    runs = (run for jobs in graph.cell_jobs if jobs.cell.dataset == dataset for run in jobs.runs)
    for run in (run for run in runs if isinstance(run, Train) and not run.is_done()):
        pattern = f"{run.spec.setting.label}_*/{run.folder.name}/{records.RUN}"
        for path in sorted(run.folder.parents[1].glob(pattern)):
            if not (record := damage.read_if_intact(path)):
                continue
            earlier = records.spec_of(record)
            rest = [spec.model_dump(exclude=DATA_FIELDS) for spec in (earlier, run.spec)]  # type: ignore[arg-type]
            # A source's digest covers the augmented copies that were recognised by file name,
            # except under a plain split. So the same images can have two different sources.
            same_images = earlier.photos.source == run.spec.photos.source
            same_images |= earlier.split.mode == "plain"
            if same_images and earlier.split != run.spec.split and rest[0] == rest[1]:
                yield path.parent, earlier.split


def _reason(graph: Graph, dataset: str, earlier: SplitSpec) -> str:
    """Return a message that explains why a dataset's finished runs will be trained again."""
    current, entry = graph.study.split(dataset), graph.study.config.datasets[dataset]
    is_alike = (earlier.seed, earlier.group_pattern) == (current.seed, current.group_pattern)
    runs = "The runs below will be trained again, and any search will use the new results."
    if earlier.found_groups and is_alike and not entry.names_its_split:
        return (
            f"{dataset}: The earlier split divided a patient, a video or another group, so its "
            f"test images leaked into training. {runs} No run is deleted."
        )
    if entry.names_its_split or not is_alike:
        return f"{dataset}: The split has changed since the last run. {runs} No run is deleted."
    return (
        f"{dataset}: Unlike the earlier split, the default keeps duplicates, videos and patients "
        f"together, so no test image leaks into training. {runs} No run is deleted. To keep using "
        f"the old runs, with their leak reported, set `datasets.{dataset}.split: {earlier.mode}`."
    )
