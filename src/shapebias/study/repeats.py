"""Notes that tell the user which finished runs will be trained again, and why."""

import json
from collections.abc import Iterator
from typing import Any

from shapebias.common.grouping import group_by
from shapebias.data.io.formats.pages import FOURTH_READER
from shapebias.spec import records
from shapebias.spec.config.datasets import Dataset
from shapebias.spec.specs import ModelSpec, Source, SplitSpec
from shapebias.study.graph import Graph
from shapebias.study.storage import damage

IMAGES = {"images", "split"}
# These fields of a run's spec say which images it uses.
DATA_FIELDS: dict[str, Any] = dict.fromkeys(
    ("split", "photos", "unlabelled", "labelled", "target_layout", "target_validation"), True
) | {"stylized": {"photos"}, "features": IMAGES, "more_features": {"__all__": IMAGES}}
AGAIN = "The runs below will be trained again, and any search will use the new results."


def repeat_notes(graph: Graph) -> Iterator[str]:
    for dataset in graph.packs:
        for reason, runs in group_by(_repeated(graph, dataset), lambda run: run[1]).items():
            yield f"{dataset}: {reason}"
            yield from (f"  {folder}" for folder, _ in runs)


def _repeated(graph: Graph, dataset: str) -> Iterator[tuple[str, str]]:
    """Yield the folder of each finished run that a run with the same settings replaces, and why."""
    entry = graph.study.config.datasets[dataset]
    runs = (run for jobs in graph.cell_jobs if jobs.cell.dataset == dataset for run in jobs.runs)
    for run in (run for run in runs if not run.is_done()):
        pattern = f"{run.spec.label}_*/{run.folder.name}/{records.RUN}"
        for path in sorted(run.folder.parents[1].glob(pattern)):
            if record := damage.read_if_intact(path):
                earlier = records.spec_of(record)
                if cause := _cause(earlier, run.spec, entry):
                    advice = _way_to_keep(earlier, run.spec, dataset, entry)
                    yield str(path.parent), f"{cause} {AGAIN} No run is deleted.{advice}"


def _cause(earlier: ModelSpec, current: ModelSpec, entry: Dataset) -> str | None:
    """Return why a run is repeated, or None if the two are simply different experiments."""
    if earlier.regime == current.regime and earlier.recipe < current.recipe:
        return f"`{current.regime}` has a new recipe in this release, as the changelog explains."
    before, now = (json.dumps(s.model_dump(exclude=DATA_FIELDS)) for s in (earlier, current))
    if before.replace("_quickgelu", "") != now.replace("_quickgelu", ""):
        return None
    if before != now:
        return "An earlier release ran CLIP weights with GELU, which were trained with QuickGELU."
    if cause := _other_images(earlier, current):
        return cause
    if earlier.split != current.split:
        return _other_split(earlier.split, current.split, entry)
    if (earlier.targets, earlier.target_layout) != (current.targets, current.target_layout):
        return "The target images, their groups or their pixels have changed."
    return None


def _other_images(earlier: ModelSpec, current: ModelSpec) -> str | None:
    before, now = earlier.photos.source, current.photos.source
    if now.reader >= FOURTH_READER > before.reader:
        return "An earlier release misread or rejected some of these image files."
    if now.is_mixed and not before.is_mixed:
        return "An earlier release ignored that these files differ in bit depth or polarity."
    if before.conversion.digest != now.conversion.digest:
        return f"The files were read with {_scale(before)}, and are now read with {_scale(now)}."
    # A source's id covers the augmented copies that were recognised by file name, except under a
    # plain split. So the same images can have two different ids.
    is_only_the_split = earlier.split.mode == "plain" and earlier.split != current.split
    if before.id != now.id and not is_only_the_split:
        return (
            "The images, their labels or their groups have changed. If you changed nothing, an "
            "earlier release read them wrongly, as the changelog explains."
        )
    return None


def _scale(source: Source) -> str:
    keys = source.model_dump(mode="json", include={"white_level", "value_range", "pages"})
    return " and ".join(f"`{key}: {own}`" for key, own in keys.items() if own) or "no scaling"


def _is_chosen(earlier: SplitSpec, current: SplitSpec, entry: Dataset) -> bool:
    """Return whether the study file asks for the new split."""
    is_alike = (earlier.seed, earlier.group_pattern) == (current.seed, current.group_pattern)
    return entry.names_its_split or not is_alike or bool(current.fold)


def _other_split(earlier: SplitSpec, current: SplitSpec, entry: Dataset) -> str:
    if _is_chosen(earlier, current, entry):
        return "The split has changed since the last run."
    return (
        "The earlier split divided a patient, a video or another group, so its test images leaked "
        "into training."
    )


def _way_to_keep(earlier: ModelSpec, current: ModelSpec, dataset: str, entry: Dataset) -> str:
    """Return the key that keeps a run which only its leak makes us repeat, or else ""."""
    before, now = earlier.split, current.split
    if before == now or before.found_groups or _is_chosen(before, now, entry):
        return ""
    if _other_images(earlier, current) or earlier.model != current.model:
        return ""
    return (
        " To keep using the old runs, with their leak reported, set "
        f"`datasets.{dataset}.split: {before.mode}`."
    )
