"""The one rule that says what a model leans on. docs/calibration.md states it in words."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from shapebias.evaluation.probes.measures import Measure, Measures
from shapebias.evaluation.probes.stimuli import ALONE, CLEAN, CONFLICT
from shapebias.evaluation.statistics import FEW_HITS, Estimate

MIN_IMAGES, ENOUGH_IMAGES = 40, 100
LEAST_LEAD = 0.1  # over chance, as a share of the way to perfect
CLEAR_GAP = 0.25  # between the accuracy kept with shape alone and with texture alone
BALANCED = 0.15  # A shape bias is balanced if its whole interval lies this near to 50%.
SIDES = ("shape", "texture")


class Verdict(NamedTuple):
    name: str  # shape, texture, colour, mixed or unclear
    reason: str


class Limit(NamedTuple):
    """The most images that the user allows the probe, and the key or flag that sets it."""

    key: str
    images: int


def is_near_chance(measures: Measures) -> bool:
    return not measures[CLEAN, "lead_over_chance"].estimate().low > LEAST_LEAD


def only_predictions(measures: Measures) -> Iterator[str]:
    """Yield a sentence for each cue alone on which the model always predicts one class."""
    for condition in ALONE.values():
        if name := measures[condition, "kept"].only_prediction:
            yield (
                f"With {condition} it predicts '{name}' for every image. Its 0% there means only "
                "that, and does not show that it ignores this cue in whole images."
            )


def verdict_of(measures: Measures, limit: Limit | None = None) -> Verdict:
    samples = len(measures[CLEAN, "accuracy"].group_ids)
    more = _more_images(samples, limit)
    if samples < MIN_IMAGES:
        return Verdict("unclear", f"A verdict takes at least {MIN_IMAGES} images. {more}")
    if is_near_chance(measures):
        return Verdict("unclear", _why_near_chance(measures, more))
    kept = {cue: measures[condition, "kept"] for cue, condition in ALONE.items()}
    shape, texture, colour = (measure.estimate() for measure in kept.values())
    if colour.low > 0.5 and colour.value > max(shape.value, texture.value) - 1e-9:
        share = f"Colour alone keeps {_span(colour)} of its accuracy above chance"
        return Verdict("colour", f"{share}, and no cue keeps more.")
    gap, conflicts = kept["shape"].minus(kept["texture"]), measures.get((CONFLICT, "shape_bias"))
    assert gap
    by_cues = _side(gap, -CLEAR_GAP, CLEAR_GAP)
    cues = (
        f"Shape alone keeps {_span(shape)} of its accuracy above chance, and texture alone "
        f"{_span(texture)}."
    )
    reads_both = min(shape.low, texture.low) > 0
    if not (conflicts and (bias := _shape_bias(conflicts))):
        is_even = reads_both and max(-gap.low, gap.high) < CLEAR_GAP
        name, reason = by_cues or "mixed" * is_even, f"{cues} The conflicts give no shape bias."
    else:
        wins = f"In conflicts, shape outweighs texture in {_span(bias)} of comparisons."
        name, reason = _with_conflicts(conflicts, bias, by_cues, reads_both), f"{cues} {wins}"
        if (conflicts.rests_on or 0) < FEW_HITS:
            reason += f" That rests on fewer than {FEW_HITS} hits."
        elif name in SIDES and name == _side(bias, 0.5, 0.5):
            reason = wins
    if name:
        return Verdict(name, reason)
    if max(shape.high, texture.high) < CLEAR_GAP:
        return Verdict(
            "unclear",
            f"{reason} It may need the cues together, or lean on something else, such as the "
            "background. Look at the probe's images.",
        )
    return Verdict("unclear", f"{reason} That is not enough evidence to tell. {more}")


def _with_conflicts(conflicts: Measure, bias: Estimate, by_cues: str, reads_both: bool) -> str:
    """Return the verdict's name, which is empty where the evidence is not enough for any."""
    by_conflicts, is_enough = _side(bias, 0.5, 0.5), (conflicts.rests_on or 0) >= FEW_HITS
    if {by_cues, by_conflicts} == set(SIDES):
        return "mixed" * is_enough
    if is_enough and by_conflicts:
        return by_conflicts
    # A model that sees neither cue is also near 50%.
    is_balanced = reads_both and max(0.5 - bias.low, bias.high - 0.5) < BALANCED
    return "mixed" if is_enough and is_balanced else by_cues


def _side(estimate: Estimate, below: float, above: float) -> str:
    return "shape" if estimate.low > above else "texture" if estimate.high < below else ""


def _shape_bias(conflicts: Measure) -> Estimate | None:
    is_known = conflicts.values.notna().all(axis=None)
    return bias if is_known and not math.isnan((bias := conflicts.estimate()).low) else None


def _why_near_chance(measures: Measures, more: str) -> str:
    lead = measures[CLEAN, "lead_over_chance"].estimate()
    if math.isnan(lead.low):
        return "All images are in one group, such as one video. Test it on several."
    start = f"Its balanced accuracy lies {_span(lead)} of the way from chance to perfect"
    remedy = more if lead.value > 2 * LEAST_LEAD else "It must first classify these images well."
    return f"{start}, and a verdict takes clearly more than {LEAST_LEAD:.0%}. {remedy}"


def _more_images(samples: int, limit: Limit | None) -> str:
    wanted = max(ENOUGH_IMAGES, 2 * samples)
    if limit and samples >= limit.images:
        return f"Raise {limit.key} from {limit.images:,} to at least {wanted:,}."
    return f"Test it on at least {wanted:,} independent images instead of these {samples:,}."


def _span(estimate: Estimate) -> str:
    value, low, high = estimate.in_percent().values()
    return f"{value:z.0f}% ({low:z.0f} to {high:z.0f})"
