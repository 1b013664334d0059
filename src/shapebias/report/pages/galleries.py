"""This module chooses the report's example images by fixed rules, so none is cherry-picked."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd
from PIL import Image

from shapebias.common.grouping import in_turns
from shapebias.common.hashing import derive_seed
from shapebias.data.index import read_index
from shapebias.data.io.images import decode
from shapebias.data.io.shards import Shards
from shapebias.evaluation.probes.cues import heat_maps
from shapebias.evaluation.probes.probe import probe_named
from shapebias.evaluation.probes.stimuli import CLEAN, CONFLICT, SWAPPED, Stimulus, read_stimuli
from shapebias.report.analysis.outcomes import Outcome
from shapebias.report.pages import rendering
from shapebias.report.text.rows import row_titles
from shapebias.spec.registry.probes import CUES
from shapebias.spec.registry.regimes import BASE, STYLIZED
from shapebias.spec.specs import Spec
from shapebias.study.graph import Graph
from shapebias.study.tasks import CachedTask

DISAGREEMENTS, PROBE_IMAGES, MISTAKES = 8, 10, 9

# Each item holds the URIs of images that are shown side by side, and the lines of their caption.
Gallery = Iterator[tuple[list[str], list[str]]]


def probe_examples(graph: Graph, probe: str) -> Gallery:
    """Yield every edited version of a few test images, from different classes if possible."""
    for tasks in graph.probe_images.values():
        if probe not in tasks or not tasks[probe].is_done():
            continue
        items, shards = read_stimuli(tasks[probe].folder), Shards(tasks[probe].entries)
        items = list(filter(probe_named(probe).in_gallery, items))
        conditions = len({item.condition for item in items})
        for path in _display_order(items, graph.study.config.seed)[
            : max(2, PROBE_IMAGES // conditions)
        ]:
            for item in (item for item in items if item.path == path):
                lines = [item.label, item.condition]
                lines += donor_lines(item.condition, item.texture)
                yield [rendering.thumbnail_uri(decode(shards[item.key]))], lines


def donor_lines(condition: str, donor: str) -> list[str]:
    """Return the caption that says which class an edited image's texture or background came from.

    The list is empty for any other kind of edit.
    """
    return {CONFLICT: [f"texture: {donor}"], SWAPPED: [f"from {donor}"]}.get(condition, [])


def heat_map_item(image: Image.Image, row: Mapping[str, Any]) -> tuple[list[str], list[str]]:
    """Return an image beside its heat map, with its true and its predicted class."""
    pair = (image, heat_maps.overlaid(image, row[heat_maps.HEAT]))
    return list(map(rendering.thumbnail_uri, pair)), [
        f"{row['label']}, predicted: {row['predicted']}"
    ]


def mistake_item(image: Image.Image, row: Mapping[str, Any]) -> tuple[list[str], list[str]]:
    """Return a misclassified image, with its class, the prediction and the model's confidence."""
    sure = f" ({row['confidence']:.0%})" if "confidence" in row else ""
    return [rendering.thumbnail_uri(image)], [row["label"], f"predicted: {row['predicted']}{sure}"]


def study_heat_maps(graph: Graph, outcome: Outcome) -> Gallery:
    """Yield heat maps of the image regions that a model's predictions depend on, if any were made.

    Only the model from the first training seed is shown.
    """
    task = graph.probe_images_of[outcome.cell].get(CUES)
    if task and CUES in outcome.probe_predictions and task.is_done():
        rows, shards = next(iter(outcome.probe_predictions[CUES][0].values())), Shards(task.entries)
        for row in rows.to_dict("records"):
            if row.get(heat_maps.HEAT):
                yield heat_map_item(decode(shards[f"{CLEAN}/{row['path']}"]), row)


def mistakes(
    graph: Graph, outcome: Outcome
) -> Iterator[tuple[str, list[tuple[list[str], list[str]]]]]:
    """Yield each test set's name, with the most confident mistakes of the first seed's model."""
    dataset, study = outcome.cell.dataset, graph.study
    tasks: dict[str, CachedTask[Spec] | None] = {
        BASE: graph.packs[dataset],
        STYLIZED: graph.stylized.get(dataset),
    }
    tasks |= {pack.set: pack for pack in graph.extra_packs[dataset]}
    for name, tables in outcome.by_test_set(study).items():
        key = study.extra_columns.get(name)
        if not (outcome.table and (task := tasks[key or name]) and task.is_done()):
            continue
        keys = {sample.path: sample.id for sample in outcome.table.images_of(key or BASE)}
        rows, shards = next(iter(tables.values())), Shards(task.entries)
        wrong = rows[(rows.predicted != rows.label) & rows.path.isin(keys)].to_dict("records")
        shown = sorted(wrong, key=lambda row: -row.get("confidence", 0))[:MISTAKES]
        yield (
            name,
            [mistake_item(decode(shards[keys[r["path"]]], rendering.THUMBNAIL), r) for r in shown],
        )


def _display_order(items: list[Stimulus], seed: int) -> list[str]:
    """Return the images' paths in a seeded random order that cycles through the classes.

    Within each class, the images with the most edited versions come first.
    """
    versions, labels = Counter(i.path for i in items), {i.path: i.label for i in items}
    shuffled = sorted(labels, key=lambda path: (-versions[path], derive_seed(seed, path)))
    return in_turns(shuffled, labels.__getitem__)


def disagreements(graph: Graph, outcomes: list[Outcome]) -> Gallery:
    """Yield random stylized test images that only some training methods' models get right."""
    dataset, config = outcomes[0].cell.dataset, graph.study.config
    if not graph.stylized:
        return
    tasks = {BASE: graph.packs[dataset], STYLIZED: graph.stylized[dataset]}
    predictions = {
        row_titles(graph.study)[o.cell.regime]: next(iter(o.predictions[STYLIZED].values()))
        for o in outcomes
        if o.predictions and not (o.table and o.table.seen.get(o.cell.regime))
    }
    if not predictions or not all(task.is_done() for task in tasks.values()):
        return
    images = next(iter(predictions.values()))
    correct = pd.DataFrame({name: rows["rank"] == 1 for name, rows in predictions.items()})
    disputed = images.index[correct.nunique(axis=1) > 1]
    drawn = sorted(disputed, key=lambda n: derive_seed(config.seed, images.path[n]))
    ids = {sample.path: sample.id for sample in read_index(tasks[BASE].folder).samples}
    shards = [Shards(task.entries) for task in tasks.values()]
    for number in drawn[:DISAGREEMENTS]:
        shown = [decode(each[ids[images.path[number]]], rendering.THUMBNAIL) for each in shards]
        lines = [f"{name}: {rows.predicted[number]}" for name, rows in predictions.items()]
        yield list(map(rendering.thumbnail_uri, shown)), [f"True: {images.label[number]}", *lines]
