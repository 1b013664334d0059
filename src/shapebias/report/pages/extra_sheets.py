"""This module gives the counts, warnings and example images of a data sheet's extra test sets."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from shapebias.common.errors import first_few
from shapebias.data.io.depth import Rescaled
from shapebias.data.io.images import decode
from shapebias.data.sampling import spread_over_classes
from shapebias.report.pages import rendering
from shapebias.study.inputs.exclusions import IN_TRAINING, Exclusions, TestSets

SHOWN = 14


def extra_facts(tests: TestSets, name: str, left_out: Exclusions) -> dict[str, Any]:
    """Return an extra test set's class sizes, leaked images and number of scored images."""
    counts = Counter(sample.label for sample in tests.extras[name].related.samples)
    return {
        "classes": {label: counts[label] for label in tests.index.classes},
        "with_twin_in_training": sorted(
            p for p, why in left_out.items() if why.cause == IN_TRAINING
        ),
        "scored": counts.total() - len(left_out),
    }


def extra_warnings(tests: TestSets) -> Iterator[str]:
    for name, extra in tests.extras.items():
        if unlabelled := extra.found.rejected | extra.found.orphans:
            yield f"Unusable entries in {name}: {len(unlabelled):,} ({first_few(unlabelled)})."


def extra_gallery(tests: TestSets, name: str) -> Iterator[tuple[list[str], list[str]]]:
    study, extra = tests.study, tests.extras[name]
    shown = spread_over_classes(extra.related.samples, study.config.seed, SHOWN)
    labels = {sample.path: sample.label for sample in shown}
    white_level = study.extra_tests[tests.dataset][name].source.white_level
    for path, read in Rescaled(extra.tree, white_level).read(labels):
        yield [rendering.thumbnail_uri(decode(read(), rendering.THUMBNAIL))], [labels[path]]
