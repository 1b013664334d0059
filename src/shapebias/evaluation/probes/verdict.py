"""The one rule that says what a model leans on. docs/audit.md states it in words."""

from typing import NamedTuple

from shapebias.evaluation.probes.items import ALONE, CLEAN, CONFLICT
from shapebias.evaluation.probes.measures import Measure, Measures
from shapebias.evaluation.statistics import FEW_HITS, Estimate

FEWEST_PHOTOS = 40
LEAST_LEAD = 0.1  # over chance, as a share of the way to perfect
CLEAR_GAP = 0.25  # between the accuracy kept with shape alone and with texture alone


class Verdict(NamedTuple):
    name: str  # shape, texture, colour, mixed or unclear
    reason: str


def is_near_chance(measures: Measures) -> bool:
    return not measures[CLEAN, "lead_over_chance"].estimate().low > LEAST_LEAD


def verdict_of(measures: Measures) -> Verdict:
    if (photos := len(measures[CLEAN, "accuracy"].units)) < FEWEST_PHOTOS:
        return Verdict("unclear", f"{photos} photos are too few; it takes {FEWEST_PHOTOS} or more.")
    if is_near_chance(measures):
        return Verdict("unclear", "Its accuracy on the photos is not clearly above chance.")
    kept = {cue: measures[condition, "kept"] for cue, condition in ALONE.items()}
    shape, texture, colour = (measure.estimate() for measure in kept.values())
    if colour.low > 0.5 and colour.value > max(shape.value, texture.value) - 1e-9:
        return Verdict(
            "colour", f"Colour alone keeps {_span(colour)} of its accuracy, and no cue keeps more."
        )
    gap = kept["shape"].minus(kept["texture"])
    assert gap
    by_cues = "shape" if gap.low > CLEAR_GAP else "texture" if gap.high < -CLEAR_GAP else "mixed"
    cues = f"Shape alone keeps {_span(shape)} of its accuracy, and texture alone {_span(texture)}."
    if not (bias := _usable_bias(measures.get((CONFLICT, "shape_bias")))):
        return Verdict(by_cues, f"{cues} The conflicts give too little to go on.")
    by_conflicts = "shape" if bias.low > 0.5 else "texture" if bias.high < 0.5 else "mixed"
    wins = f"In conflicts, shape outweighs texture in {_span(bias)} of comparisons."
    if by_conflicts == "mixed" or {by_cues, by_conflicts} == {"shape", "texture"}:
        return Verdict("mixed", f"{cues} {wins}")
    return Verdict(by_conflicts, wins)


def _usable_bias(measure: Measure | None) -> Estimate | None:
    if measure and (measure.rests_on or 0) >= FEW_HITS and measure.values.notna().all(axis=None):
        return measure.estimate()
    return None


def _span(estimate: Estimate) -> str:
    value, low, high = estimate.in_percent().values()
    return f"{value:z.0f}% ({low:z.0f} to {high:z.0f})"
