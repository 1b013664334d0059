"""Samples of a set's images, for examples and probes."""

from collections.abc import Iterable, Sequence

from shapebias.common.grouping import in_turns
from shapebias.common.hashing import derive_seed
from shapebias.data.splits.partition import Sample


def spread_over_classes(samples: Iterable[Sample], seed: int, count: int) -> list[Sample]:
    """Draw up to `count` images, taking from each class in turn, and sort them by class."""
    drawn = sorted(samples, key=lambda sample: derive_seed(seed, "example", sample.id))
    return sorted(in_turns(drawn, lambda s: s.label)[:count], key=lambda sample: sample.label)


def one_per_group(samples: Sequence[Sample]) -> list[Sample]:
    """Keep one image of each group, or one for each class of a group that has several."""
    return list({(s.cluster, s.label): s for s in samples}.values())
