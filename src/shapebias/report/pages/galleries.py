"""The report's example images, which fixed rules choose, so that none is cherry-picked."""

from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from typing import Any

import pandas as pd
from PIL import Image

from shapebias.common.grouping import group_by, in_turns
from shapebias.common.hashing import derive_seed
from shapebias.data.io.images import decode
from shapebias.data.io.shards import Shards
from shapebias.evaluation.probes.cues import heat_maps
from shapebias.evaluation.probes.probe import probe_named
from shapebias.evaluation.probes.stimuli import CLEAN, CONFLICT, SWAPPED, read_stimuli
from shapebias.report.analysis.outcomes import Outcome
from shapebias.report.pages.rendering import Item, thumbnail
from shapebias.report.text.rows import row_titles
from shapebias.spec.registry.probes import CUES
from shapebias.spec.registry.regimes import BASE, STYLIZED
from shapebias.spec.specs import Spec
from shapebias.study.graph import Graph
from shapebias.study.tasks import CachedTask

DISAGREEMENTS, PROBE_IMAGES, MISTAKES = 8, 10, 9


def probe_examples(graph: Graph, probe: str) -> Iterator[Item]:
    """Yield every edited version of a few test images, from different classes if possible."""
    for tasks in graph.probe_images.values():
        if probe not in tasks or not tasks[probe].is_done():
            continue
        items = list(filter(probe_named(probe).in_gallery, read_stimuli(tasks[probe].folder)))
        versions, shards = group_by(items, lambda item: item.path), Shards(tasks[probe].entries)
        seed, conditions = graph.study.config.seed, {item.condition for item in items}
        fullest = sorted(versions.values(), key=lambda v: (-len(v), derive_seed(seed, v[0].path)))
        order = in_turns(list(map(tuple, fullest)), lambda own: own[0].label)
        for item in chain(*order[: max(2, PROBE_IMAGES // len(conditions))]):
            lines = [item.label, item.condition, *donor_lines(item.condition, item.texture)]
            yield [thumbnail(shards[item.key])], lines


def donor_lines(condition: str, donor: str) -> list[str]:
    """Say which class an image's texture or background came from, if it was replaced."""
    return {CONFLICT: [f"texture: {donor}"], SWAPPED: [f"from {donor}"]}.get(condition, [])


def heat_map_item(image: Image.Image, row: Mapping[str, Any]) -> Item:
    pair = (image, heat_maps.overlaid(image, row[heat_maps.HEAT]))
    return list(map(thumbnail, pair)), [f"{row['label']}, predicted: {row['predicted']}"]


def mistake_item(image: Image.Image | bytes, row: Mapping[str, Any]) -> Item:
    sure = f" ({row['confidence']:.0%})" if "confidence" in row else ""
    return [thumbnail(image)], [row["label"], f"predicted: {row['predicted']}{sure}"]


def heat_maps_of(graph: Graph, outcome: Outcome) -> Iterator[Item]:
    """Yield any heat maps of the first seed's model."""
    task = graph.probe_images_of[outcome.cell].get(CUES)
    if task and CUES in outcome.probe_predictions and task.is_done():
        rows, shards = next(iter(outcome.probe_predictions[CUES][0].values())), Shards(task.entries)
        for row in rows.to_dict("records"):
            if row.get(heat_maps.HEAT):
                yield heat_map_item(decode(shards[f"{CLEAN}/{row['path']}"]), row)


def _files(graph: Graph, outcome: Outcome, test_set: str) -> Callable[[str], bytes] | None:
    """Return a reader of a test set's images by their paths, if they are in the cache."""
    dataset, key = outcome.cell.dataset, graph.study.extra_columns.get(test_set)
    tasks: dict[str, CachedTask[Spec] | None] = {p.set: p for p in graph.extra_packs[dataset]}
    tasks |= {BASE: graph.packs[dataset], STYLIZED: graph.stylized.get(dataset)}
    task = tasks[key or test_set]
    if not (outcome.table and task and task.is_done()):
        return None
    ids = {row.path: row.id for row in outcome.table.images_of(key or BASE)}
    shards = Shards(task.entries)
    return lambda path: shards[ids[path]]


def mistakes(graph: Graph, outcome: Outcome) -> Iterator[tuple[str, list[Item]]]:
    """Yield each test set's name, with the most confident mistakes of the first seed's model."""
    for name in outcome.by_test_set():
        if read := _files(graph, outcome, name):
            wrong = outcome.first_seed(name).query("predicted != label").to_dict("records")
            shown = sorted(wrong, key=lambda row: -row.get("confidence", 0))[:MISTAKES]
            yield name, [mistake_item(read(row["path"]), row) for row in shown]


def disagreements(graph: Graph, outcomes: list[Outcome]) -> Iterator[Item]:
    """Yield random stylized test images that only some models get right."""
    predictions = {
        row_titles(graph.study)[o.cell.regime]: o.first_seed(STYLIZED)
        for o in outcomes
        if STYLIZED in o.predictions and not (o.table and o.table.seen.get(o.cell.regime))
    }
    original, stylized = (_files(graph, outcomes[0], name) for name in (BASE, STYLIZED))
    if not (predictions and original and stylized):
        return
    images = next(iter(predictions.values()))
    correct = pd.DataFrame({name: rows["rank"] == 1 for name, rows in predictions.items()})
    disputed = images.path[correct.nunique(axis=1) > 1].items()
    drawn = sorted(disputed, key=lambda each: derive_seed(graph.study.config.seed, each[1]))
    for number, path in drawn[:DISAGREEMENTS]:
        shown = [thumbnail(original(path)), thumbnail(stylized(path))]
        lines = [f"{name}: {rows.predicted[number]}" for name, rows in predictions.items()]
        yield shown, [f"True: {images.label[number]}", *lines]
