"""This module looks for shortcuts in a dataset, and shows it beside the user's extra test sets.

A shortcut is a simple image property, such as the background, that gives a class away.
"""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from shapebias.common.grouping import group_by
from shapebias.common.parallel import ordered_map
from shapebias.common.progress import track
from shapebias.common.spreadsheets import escape_formula
from shapebias.data.io.images import decode
from shapebias.data.io.shards import Shards
from shapebias.data.sampling import one_per_group, spread_over_classes
from shapebias.data.sets.table import ImageTable
from shapebias.data.shortcuts import properties
from shapebias.data.shortcuts.findings import Shortcut, find_shortcuts
from shapebias.data.splits.partition import Sample
from shapebias.report.pages import rendering
from shapebias.spec.registry.regimes import BASE
from shapebias.study.graph import Graph

# A dataset is checked on this many images, or on more if it has so many classes that each would get
# fewer than the second number.
CHECKED_IMAGES, PER_CLASS = 2000, 20
SHOWN, SHOWN_PER_CLASS, SHOWN_CLASSES = 8, 4, 30


class ShortcutSheet:
    """This measures simple properties, such as colour, on a sample of a dataset's images."""

    def __init__(self, graph: Graph, dataset: str, table: ImageTable) -> None:
        self.images, self.seed = table, graph.study.config.seed
        self.shards = shards = Shards(graph.packs[dataset].entries)
        packs = (pack for pack in graph.extra_packs[dataset] if pack.is_done())
        self.extra_tests = {pack.set: Shards(pack.entries) for pack in packs}
        # A near-duplicate would be its own nearest neighbour, and make any property look telling.
        independent = one_per_group(table.images_of(BASE))
        count = max(CHECKED_IMAGES, PER_CLASS * len(table.classes))
        self.samples = spread_over_classes(independent, self.seed, count)
        measured = ordered_map(lambda sample: properties.of_file(shards[sample.id]), self.samples)
        self.measured = list(track(measured, len(self.samples), "Looking for shortcuts"))
        self.shortcuts = find_shortcuts(self.measured, [sample.label for sample in self.samples])

    def table(self) -> pd.DataFrame:
        """Return the table of simple image properties that give a class away (`shortcuts.csv`)."""
        rows = [(cue, escape_formula(label), round(auc, 4)) for cue, label, auc in self.shortcuts]
        return pd.DataFrame(rows, columns=["cue", "class", "auc"])

    def findings(self) -> Iterator[dict[str, Any]]:
        """Yield each shortcut with example images of its class, and of the other classes.

        A shortcut is a simple image property, such as the background, that gives a class away.
        """
        for shortcut in self.shortcuts[:SHOWN_CLASSES]:
            own = [sample for sample in self.samples if sample.label == shortcut.label]
            others = [sample for sample in self.samples if sample.label != shortcut.label]
            rows = (spread_over_classes(each, self.seed, SHOWN) for each in (own, others))
            yield {
                "text": f"{shortcut}.",
                "rows": [[self._shown(s, shortcut) for s in r] for r in rows],
            }

    def _shown(self, sample: Sample, shortcut: Shortcut) -> tuple[list[str], list[str]]:
        data = self.shards[sample.id]
        size = [f"{sample.width} x {sample.height} px"] * (shortcut.cue in ("size", "aspect_ratio"))
        encoding = [properties.encoding_of(data)] * (shortcut.cue in ("format", "quality"))
        return [_uri(data)], [sample.label, *size, *encoding]

    def _tested(self, name: str) -> list[Sample]:
        return [row for row in self.images.images_of(name) if row.role == "test"]

    def side_by_side(self, name: str) -> Iterator[tuple[str, list[str], list[str]]]:
        """Yield each class of an extra test set, with images from the dataset and from that set."""
        source = group_by(self.samples, lambda sample: sample.label)
        classes = group_by(self._tested(name), lambda sample: sample.label)
        for label in sorted(classes)[:SHOWN_CLASSES]:
            own = [_uri(self.shards[sample.id]) for sample in source[label][:SHOWN_PER_CLASS]]
            drawn = spread_over_classes(classes[label], self.seed, SHOWN_PER_CLASS)
            yield label, own, [_uri(self.extra_tests[name][sample.id]) for sample in drawn]


def _uri(data: bytes) -> str:
    return rendering.thumbnail_uri(decode(data, rendering.THUMBNAIL))
