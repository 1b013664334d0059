"""This module draws example images at random, and evenly from all classes."""

from collections import Counter
from collections.abc import Iterable

from shapebias.common.hashing import derive_seed
from shapebias.data.splits.partition import Sample


def spread_over_classes(samples: Iterable[Sample], seed: int, count: int) -> list[Sample]:
    """Draw up to `count` images, taking from each class in turn, and sort them by class."""
    turns: Counter[str] = Counter()

    def turn(sample: Sample) -> int:
        turns[sample.label] += 1
        return turns[sample.label]

    drawn = sorted(samples, key=lambda sample: derive_seed(seed, "example", sample.id))
    return sorted(sorted(drawn, key=turn)[:count], key=lambda sample: sample.label)
