"""Each probe's part of the page: how to read it, its images and its table."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from shapebias.report.pages import galleries
from shapebias.report.tables.probe_tables import probes_table
from shapebias.report.tables.references import references_table
from shapebias.spec.registry.catalogue import CUES
from shapebias.study.graph import Graph

READINGS = {
    CUES: (
        "What each model leans on",
        "Each cue alone, as the share of accuracy above chance that is kept, and then one photo's "
        "shape under the texture of a photo from another class. Shape bias is how often the model "
        "sees more of a class in a conflict with its shape than in one with its texture. It is "
        "calibrated on ImageNet classifiers.",
    ),
    "cue_conflict": (
        "Cue conflict by stylization",
        "Each test photo gets the texture of a photo from another class. Shape bias is the share "
        "of shape answers among those that follow either cue. The control takes the texture from "
        "the same class: where its accuracy is low, the transfer destroys the image. There is no "
        "ratio unless a judge recognises each cue alone. These transfers are weak, and flatter a "
        "model: the probe `cues` is the calibrated one.",
    ),
    "suppression": (
        "Cue suppression",
        "Patch shuffle breaks shape, smoothing removes texture, and greyscale removes colour. "
        "The less of its accuracy above chance a model keeps, the more it relies on that cue.",
    ),
    "unseen_styles": (
        "Unseen styles",
        "Test photos, stylized with paintings that no run has seen. A drop from the training "
        "paintings, on the same photos, means that a model learnt those paintings.",
    ),
    "other_engine": (
        "Another stylizer",
        "The same photos and paintings, through the other engine. A large drop suggests "
        "that a model learnt its own stylizer's artefacts.",
    ),
    "corruptions": (
        "Common corruptions",
        "Accuracy over five severities of each kind; higher is more robust. The definitions are "
        "shapebias's own, not those of ImageNet-C.",
    ),
    "separability": (
        "Domain separability",
        "How well a fresh linear classifier tells the centre crops of photos from their "
        "stylized versions by the frozen features. At 50% the two domains look alike to it, "
        "and at 100% they are apart.",
    ),
}
CAPTIONS = {
    CUES: "Accuracy above chance that is kept with each cue alone, and shape bias in conflicts",
    "cue_conflict": "Shape bias in stylized conflicts, and top-1 on their controls",
    "suppression": "Accuracy above chance that is kept when a cue is suppressed",
    "unseen_styles": "Top-1 under paintings that were seen or held out",
    "other_engine": "Top-1 under the other stylizer",
    "corruptions": "Mean top-1 under each corruption",
    "separability": "Accuracy of telling photos from stylized photos",
}


def sections(graph: Graph, frame: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """Extra test sets are results, and stand with those."""
    own = {name for tasks in graph.probe_images.values() for name in tasks}
    for probe in (name for name in READINGS if name in {*own, *graph.study.config.probes}):
        tables = {}
        for names, part in frame[frame.probe == probe].groupby(["dataset", "model"], sort=False):
            table = probes_table(graph.study, part, CAPTIONS[probe])
            tables[", ".join(names)] = table.only(range(3, len(table.header)))
        yield {
            "name": probe,
            "title": READINGS[probe][0],
            "reading": READINGS[probe][1],
            "tables": tables,
            "examples": list(galleries.probe_examples(graph, probe)),
            "references": references_table() if probe == CUES else None,
        }
