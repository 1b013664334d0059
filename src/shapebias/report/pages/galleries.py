"""The pictures that a page shows. The seed draws them, so nobody picks."""

from collections import Counter
from collections.abc import Iterator

import pandas as pd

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

Gallery = Iterator[tuple[list[str], list[str]]]  # images that stand together, and their caption


def probe_examples(graph: Graph, probe: str) -> Gallery:
    """All versions of a few photos, each from another class as far as there are classes."""
    for tasks in graph.probe_images.values():
        if probe not in tasks or not tasks[probe].is_done():
            continue
        items, shards = read_stimuli(tasks[probe].folder), Shards(tasks[probe].entries)
        items = list(filter(probe_named(probe).in_gallery, items))
        conditions = len({item.condition for item in items})
        for path in _drawn(items, graph.study.config.seed)[: max(2, PROBE_IMAGES // conditions)]:
            for item in (item for item in items if item.path == path):
                lines = [item.label, item.condition]
                lines += [f"texture: {item.texture}"] * bool(item.texture)
                yield [rendering.thumbnail_uri(decode(shards[item.key]))], lines


def _drawn(items: list[Stimulus], seed: int) -> list[str]:
    """The photos that have the most versions come first, and classes take turns."""
    versions, labels = Counter(i.path for i in items), {i.path: i.label for i in items}
    turns: Counter[str] = Counter()

    def turn(path: str) -> int:
        turns[labels[path]] += 1
        return turns[labels[path]]

    return sorted(sorted(labels, key=lambda p: (-versions[p], derive_seed(seed, p))), key=turn)


def disagreements(graph: Graph, outcomes: list[Outcome]) -> Gallery:
    """Stylized test images that some regimes get right and others wrong, drawn by the seed."""
    dataset, config = outcomes[0].cell.dataset, graph.study.config
    if not graph.stylized:
        return
    tasks = {BASE: graph.packs[dataset], STYLIZED: graph.stylized[dataset]}
    answers = {
        row_titles(graph.study)[o.cell.regime]: next(iter(o.answers[STYLIZED].values()))
        for o in outcomes
        if o.answers and o.left_out() == left_out_of(o.facts, BASE, ())
    }
    if not answers or not all(task.is_done() for task in tasks.values()):
        return
    images = next(iter(answers.values()))
    split = pd.DataFrame({name: rows["rank"] == 1 for name, rows in answers.items()}).nunique(
        axis=1
    )
    drawn = sorted(images.index[split > 1], key=lambda n: derive_seed(config.seed, images.path[n]))
    ids = {sample.path: sample.id for sample in read_index(tasks[BASE].folder).samples}
    shards = [Shards(task.entries) for task in tasks.values()]
    for number in drawn[:DISAGREEMENTS]:
        shown = [decode(each[ids[images.path[number]]], rendering.THUMBNAIL) for each in shards]
        said = [f"{name}: {rows.predicted[number]}" for name, rows in answers.items()]
        yield list(map(rendering.thumbnail_uri, shown)), [f"True: {images.label[number]}", *said]
