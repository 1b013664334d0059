"""This module draws the report's example images at random, so that they are not cherry-picked."""

from collections import Counter
from collections.abc import Iterator

import pandas as pd

from shapebias.common.grouping import in_turns
from shapebias.common.hashing import derive_seed
from shapebias.data.index import read_index
from shapebias.data.io.images import decode
from shapebias.data.io.shards import Shards
from shapebias.evaluation.probes.probe import probe_named
from shapebias.evaluation.probes.stimuli import Stimulus, read_stimuli
from shapebias.report.analysis.left_out import left_out_of
from shapebias.report.analysis.outcomes import Outcome
from shapebias.report.pages import rendering
from shapebias.report.text.rows import row_titles
from shapebias.spec.registry.regimes import BASE, STYLIZED
from shapebias.study.graph import Graph

DISAGREEMENTS, PROBE_IMAGES = 8, 10

# Each item holds the URIs of images that are shown side by side, and the lines of their caption.
Gallery = Iterator[tuple[list[str], list[str]]]


def probe_examples(graph: Graph, probe: str) -> Gallery:
    """Yield every version that a probe made of a few images, from different classes if possible."""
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
                lines += [f"texture: {item.texture}"] * bool(item.texture)
                yield [rendering.thumbnail_uri(decode(shards[item.key]))], lines


def _display_order(items: list[Stimulus], seed: int) -> list[str]:
    """Return the images' paths in a seeded random order that cycles through the classes.

    Within each class, the images with the most edited versions come first.
    """
    versions, labels = Counter(i.path for i in items), {i.path: i.label for i in items}
    shuffled = sorted(labels, key=lambda path: (-versions[path], derive_seed(seed, path)))
    return in_turns(shuffled, labels.__getitem__)


def disagreements(graph: Graph, outcomes: list[Outcome]) -> Gallery:
    """Yield random stylized test images that some regimes get right and others get wrong."""
    dataset, config = outcomes[0].cell.dataset, graph.study.config
    if not graph.stylized:
        return
    tasks = {BASE: graph.packs[dataset], STYLIZED: graph.stylized[dataset]}
    predictions = {
        row_titles(graph.study)[o.cell.regime]: next(iter(o.predictions[STYLIZED].values()))
        for o in outcomes
        if o.predictions and o.left_out() == left_out_of(o.facts, BASE, ())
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
