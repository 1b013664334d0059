"""This module defines the class that collects the results of testing one model for shape bias."""

import math
from collections import Counter
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from PIL import Image

from shapebias.evaluation.probes.cues.verdict import FOLLOWS, is_near_chance
from shapebias.evaluation.probes.measures import Measure, Measures
from shapebias.evaluation.probes.stimuli import ALONE, CLEAN, CONFLICT, SWAPPED
from shapebias.evaluation.statistics import Estimate

Interval = list[float | None]


class Example(NamedTuple):
    """This holds a test image to show in the report, with the model's prediction for it."""

    image: Image.Image
    row: dict[str, Any]


@dataclass
class Audit:
    """This holds the results of an audit, which tests whether a model relies on shape or texture.

    Shares are in percent, and are None if they are unavailable.
    """

    model: str
    data: str  # The folder or archive of images.
    inputs: list[str]
    warnings: list[str]
    n: int  # The number of images on which the accuracy was measured.
    groups: int  # The number of independent groups among them, such as duplicates or videos.
    left_out: int  # The number of images that were not scored because a model has seen them.
    accuracy: float | None = None
    verdict: str = ""  # This is empty until the audit has finished.
    reason: str = ""
    # The share of accuracy above chance that is kept with each cue alone.
    reliance: dict[str, float | None] = field(default_factory=dict)
    # How much more often a class is predicted once an image has that class's background.
    follows_background: float | None = None
    shape_bias: float | None = None
    shape_hits: int = 0
    texture_hits: int = 0
    intervals: dict[str, Interval] = field(default_factory=dict)  # These are 95% intervals.
    probe_photos: int = 0
    conflicts: int = 0
    judge: dict[str, Any] = field(default_factory=dict)
    against: list["Audit"] = field(default_factory=list)  # The further models that were audited.
    # For a further model, these are its scores minus the first model's, each with its interval.
    differences: dict[str, Interval] = field(default_factory=dict)
    rejected: dict[str, str] = field(default_factory=dict, repr=False, compare=False)
    examples: list[Example] = field(default_factory=list, repr=False, compare=False)
    heat_maps: list[Example] = field(default_factory=list, repr=False, compare=False)
    # These are the unchanged images that the model got wrong with the highest confidence.
    mistakes: list[Example] = field(default_factory=list, repr=False, compare=False)
    # This counts how often each class (the first name) was predicted as each class (the second).
    confusion: Counter[tuple[str, str]] = field(default_factory=Counter, repr=False, compare=False)
    scores: dict[str, Measure] = field(default_factory=dict, repr=False, compare=False)

    def as_json(self) -> dict[str, Any]:
        """Return the audit's results as a dict for JSON, without the example images."""
        values = {each.name: getattr(self, each.name) for each in fields(self) if each.repr}
        return values | {"against": [other.as_json() for other in self.against]}

    def value(self, name: str) -> float | None:
        """Return one of the audit's scores by its name.

        For the name of a cue, such as shape, the score is the share of the accuracy above chance
        that remains when images show only that cue.
        """
        return self.reliance[name] if name in ALONE else getattr(self, name)

    def record(self, name: str, measure: Measure | None, first: "Audit") -> None:
        """Store a score with its confidence interval.

        If several models are audited, also store the paired difference from the first model's
        score.
        """
        value, *self.intervals[name] = _in_percent(measure and measure.estimate())
        if name in ALONE:
            self.reliance[name] = value
        else:
            setattr(self, name, value)
        if measure and value is not None:
            self.scores[name] = measure
            if self is not first and name in first.scores:
                self.differences[name] = _in_percent(measure.minus(first.scores[name]))

    def record_cues(self, measures: Measures, first: "Audit") -> None:
        """Store how much accuracy remains when images show only one cue, such as shape or texture.

        These scores are None for a model that is near chance even on unchanged images.
        """
        self.probe_photos = len(measures[CLEAN, "accuracy"].group_ids)
        for cue, condition in ALONE.items():
            self.record(
                cue, None if is_near_chance(measures) else measures[condition, "kept"], first
            )
        self.record(FOLLOWS, measures[SWAPPED, FOLLOWS], first)

    def record_conflicts(self, measures: Measures, first: "Audit") -> None:
        """Store the shape bias, the number of cue conflicts, and how many of them each cue won.

        A cue conflict is an image with one class's shape and another class's texture.
        """
        self.record("shape_bias", bias := measures.get((CONFLICT, "shape_bias")), first)
        if bias:
            self.conflicts = len(bias.group_ids)
            self.shape_hits, self.texture_hits = (
                round(measures[CONFLICT, name].values.to_numpy().sum())
                for name in ("shape_hits", "texture_hits")
            )


def _in_percent(estimate: Estimate | None) -> Interval:
    """Return an estimate and the ends of its interval in percent, with None in place of NaN."""
    shares = estimate.in_percent().values() if estimate else [math.nan] * 3
    return [None if math.isnan(share) else share for share in shares]
