"""This module computes the counts and warnings that describe the user's extra test sets."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from shapebias.common.errors import first_few
from shapebias.study.inputs.exclusions import IN_TRAINING, Exclusions, TestSets


def extra_facts(tests: TestSets, name: str, left_out: Exclusions) -> dict[str, Any]:
    """Return an extra test set's class sizes, overlap with training and number of scored images."""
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
