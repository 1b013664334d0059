"""The results of one model's audit."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from PIL import Image

from shapebias.evaluation.causes.evidence import Explanation, findings_in
from shapebias.evaluation.probes.cues.verdict import FOLLOWS, Verdict, is_near_chance
from shapebias.evaluation.probes.measures import Measure, Measures
from shapebias.evaluation.probes.stimuli import ALONE, CLEAN, CONFLICT, SWAPPED
from shapebias.evaluation.statistics import UNDEFINED, Estimate

Interval = list[float | None]
LARGE_LOSS = 0.2
SMALLER, LARGER = 0.7, 1.4  # The accuracy is also measured with things so many times as large.


class Example(NamedTuple):
    image: Image.Image
    row: dict[str, Any]


@dataclass
class Audit:
    """What an audit found. Shares are in percent, or None if they are unavailable."""

    model: str
    data: str  # The folder or archive of images.
    inputs: list[str]
    warnings: list[str] = field(default_factory=list, kw_only=True)
    n: int  # The number of images on which the accuracy was measured.
    groups: int  # The number of independent groups among them, such as duplicates or videos.
    left_out: int  # The number of images that were not scored because a model has seen them.
    accuracy: float | None = None
    accuracy_in_grey: float | None = None
    accuracy_smaller: float | None = None
    accuracy_larger: float | None = None
    edited_images: int = 0  # Those three were measured on so many images.
    verdict: str = ""  # Empty until the audit has finished.
    reason: str = ""
    # The share of accuracy above chance that is kept with each cue alone.
    reliance: dict[str, float | None] = field(default_factory=dict)
    # How much more often a class is predicted once an image has that class's background.
    follows_background: float | None = None
    shape_bias: float | None = None
    shape_hits: int = 0
    texture_hits: int = 0
    intervals: dict[str, Interval] = field(default_factory=dict)  # At 95%.
    probe_photos: int = 0
    conflicts: int = 0
    judge: dict[str, Any] = field(default_factory=dict)
    against: list["Audit"] = field(default_factory=list)  # The further models that were audited.
    # For a further model, its scores minus the first model's, each with its interval.
    differences: dict[str, Interval] = field(default_factory=dict)
    rejected: dict[str, str] = field(default_factory=dict, repr=False, compare=False)
    examples: list[Example] = field(default_factory=list, repr=False, compare=False)
    heat_maps: list[Example] = field(default_factory=list, repr=False, compare=False)
    # The unchanged images that the model got wrong with the highest confidence.
    mistakes: list[Example] = field(default_factory=list, repr=False, compare=False)
    # How often each class (the first name) was predicted as each class (the second).
    confusion: Counter[tuple[str, str]] = field(default_factory=Counter, repr=False, compare=False)
    # The experiment on each shifted set, by its path.
    explanations: dict[str, Explanation] = field(default_factory=dict, repr=False, compare=False)
    pictures: dict[str, dict[str, bytes]] = field(default_factory=dict, repr=False, compare=False)
    scores: dict[str, Measure] = field(default_factory=dict, repr=False, compare=False)
    first_scores: dict[str, Measure] = field(default_factory=dict, repr=False, compare=False)

    def as_json(self) -> dict[str, Any]:
        values = {each.name: getattr(self, each.name) for each in fields(self) if each.repr}
        return values | {"causes": self.causes, "against": [o.as_json() for o in self.against]}

    @property
    def causes(self) -> list[dict[str, Any]]:
        """Return the rows that a study would write into `causes.csv`."""
        return [
            {"dataset": self.data, "model": self.model, "test_set": name, **row}
            for name, found in self.explanations.items()
            for row in found.rows()
        ]

    def sensitivities(self) -> Iterator[str]:
        """Yield a warning for each edit that clearly costs the model much of its accuracy."""
        reasons = {
            "accuracy_in_grey": "needs colour: in grey",
            "accuracy_smaller": f"depends on scale: with things {SMALLER} times as large",
            "accuracy_larger": f"depends on scale: with things {LARGER} times as large",
        }
        for name, reason in reasons.items():
            before, after = (self.scores[each].estimate() for each in ("accuracy", name))
            if after.high < before.low and before.value - after.value >= LARGE_LOSS:
                yield (
                    f"The model {reason}, its accuracy falls from {before.value:.0%} to "
                    f"{after.value:.0%}."
                )

    def record_verdict(self, verdict: Verdict) -> None:
        self.verdict, self.reason = verdict
        for name, found in self.explanations.items():
            self.explanations[name] = found.with_findings(findings_in(verdict))

    def value(self, name: str) -> float | None:
        """Return a score by its name, which for a cue is its `reliance`."""
        return self.reliance[name] if name in ALONE else getattr(self, name)

    def record(self, name: str, measure: Measure | None) -> None:
        """Store a score with its interval, and its paired difference from the first model's."""
        value, *self.intervals[name] = _in_percent(measure.estimate() if measure else None)
        if name in ALONE:
            self.reliance[name] = value
        else:
            setattr(self, name, value)
        if measure and value is not None:
            self.scores[name] = measure
            if name in self.first_scores:
                self.differences[name] = _in_percent(measure.minus(self.first_scores[name]))

    def record_cues(self, measures: Measures) -> None:
        self.probe_photos = len(measures[CLEAN, "accuracy"].group_ids)
        for cue, condition in ALONE.items():
            self.record(cue, None if is_near_chance(measures) else measures[condition, "kept"])
        self.record(FOLLOWS, measures[SWAPPED, FOLLOWS])

    def record_conflicts(self, measures: Measures) -> None:
        bias = measures.get((CONFLICT, "shape_bias"))
        self.record("shape_bias", bias)
        if bias:
            self.conflicts = len(bias.group_ids)
            self.shape_hits, self.texture_hits = (
                round(measures[CONFLICT, name].values.to_numpy().sum())
                for name in ("shape_hits", "texture_hits")
            )


def _in_percent(estimate: Estimate | None) -> Interval:
    shares = (estimate or UNDEFINED).in_percent().values()
    return [None if math.isnan(share) else share for share in shares]
