"""Telling the user which finished runs will be trained again because their split has changed."""

from collections.abc import Iterator
from pathlib import Path

from shapebias.spec import records
from shapebias.spec.specs import SplitSpec
from shapebias.study.graph import Graph
from shapebias.study.stages.train import Train
from shapebias.study.storage import damage

DATA_FIELDS = {"split": True, "photos": True, "stylized": {"photos"}}


def repeat_notes(graph: Graph) -> Iterator[str]:
    """Yield the reason and the runs, for each dataset. This changes nothing about the plan."""
    for dataset in graph.packs:
        by_split: dict[SplitSpec, list[Path]] = {}
        for folder, split in _repeated(graph, dataset):
            by_split.setdefault(split, []).append(folder)
        for split, folders in by_split.items():
            yield _reason(graph, dataset, split)
            yield from (f"  {folder}" for folder in folders)


def _repeated(graph: Graph, dataset: str) -> Iterator[tuple[Path, SplitSpec]]:
    """Yield the finished runs that differ from a waiting one in their split alone."""
    runs = (run for jobs in graph.cell_jobs if jobs.cell.dataset == dataset for run in jobs.runs)
    for run in (run for run in runs if isinstance(run, Train) and not run.is_done()):
        pattern = f"{run.spec.setting.label}_*/{run.folder.name}/{records.RUN}"
        for path in sorted(run.folder.parents[1].glob(pattern)):
            if not (record := damage.read_if_intact(path)):
                continue
            earlier = records.spec_of(record)
            rest = [spec.model_dump(exclude=DATA_FIELDS) for spec in (earlier, run.spec)]  # type: ignore[arg-type]
            # Copies that are known by their names count in the source, except in a plain split.
            same_images = earlier.photos.source == run.spec.photos.source
            same_images |= earlier.split.mode == "plain"
            if same_images and earlier.split != run.spec.split and rest[0] == rest[1]:
                yield path.parent, earlier.split


def _reason(graph: Graph, dataset: str, earlier: SplitSpec) -> str:
    now, entry = graph.study.split(dataset), graph.study.config.datasets[dataset]
    is_alike = (earlier.seed, earlier.group_pattern) == (now.seed, now.group_pattern)
    runs = "These finished runs will be trained again, and a search goes on from the new results."
    if entry.names_its_split or earlier.found_groups or not is_alike:
        return f"{dataset}: Its split has changed since the last run. {runs} None is deleted."
    return (
        f"{dataset}: The default split now keeps duplicates, videos and patients together, so "
        f"that no test image leaks into training. {runs} None is deleted. To keep using them, and "
        f"have the report state their leak, set `datasets.{dataset}.split: {earlier.mode}`."
    )
