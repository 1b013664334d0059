"""This module decides whether a model relies on shape, texture, colour or the background.

docs/calibration.md explains the rule.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from shapebias.evaluation.probes.measures import Measure, Measures
from shapebias.evaluation.probes.stimuli import ALONE, CLEAN, CONFLICT, SWAPPED
from shapebias.evaluation.statistics import FEW_HITS, Estimate

MIN_IMAGES, ENOUGH_IMAGES = 40, 100
LEAST_LEAD = 0.1  # Accuracy must clearly exceed this share of the way from chance to 100%.
# The accuracy kept with shape alone and with texture alone must differ by this much to favour one
# cue.
CLEAR_GAP = 0.25
BALANCED = 0.15  # A shape bias is balanced if its whole interval lies this near to 50%.
SIDES = ("shape", "texture")
# A swapped background must clearly raise the share of predictions of its class by this much.
FOLLOWED = 0.2
# These name the measures of swapped backgrounds: over all classes, and with and without the
# background of the one class that the condition names after `OF_CLASS`.
FOLLOWS, WITH_IT, WITHOUT_IT = "follows_background", "predicted_with_it", "predicted_without_it"
OF_CLASS = "background of "


class Verdict(NamedTuple):
    """This says which cue, such as shape or texture, a model relies on, and gives the evidence."""

    name: str  # This is shape, texture, colour, background, mixed or unclear.
    reason: str


class Limit(NamedTuple):
    """This holds the maximum number of test images to edit, and the key or flag that sets it."""

    key: str
    images: int
    conflicts: tuple[str, int] | None = None  # An audit limits its conflicts too, by this flag.


def is_near_chance(measures: Measures) -> bool:
    """Return whether accuracy on unedited images is too near chance to tell what a model uses."""
    return not measures[CLEAN, "lead_over_chance"].estimate().low > LEAST_LEAD


def only_predictions(measures: Measures) -> Iterator[str]:
    """Yield a warning if a model predicts the same class for all images that show a single cue.

    Shape, texture and colour are checked separately.
    """
    for condition in (ALONE[cue] for cue in (*SIDES, "colour")):
        if name := measures[condition, "kept"].only_prediction:
            yield (
                f"With {condition} the model predicts '{name}' for every image, so it keeps 0% "
                "there. It may still use this cue in unchanged images."
            )


def verdict_of(measures: Measures, limit: Limit | None = None) -> Verdict:
    """Return which cue, such as shape or texture, a model relies on, and the reason.

    The decision uses the model's scores on edited images. If the evidence is too weak, the verdict
    is `unclear`, and the reason can suggest raising `limit` to test more images.
    """
    samples = len(measures[CLEAN, "accuracy"].group_ids)
    more = _more_images(samples, limit)
    if samples < MIN_IMAGES:
        return Verdict("unclear", f"A verdict needs at least {MIN_IMAGES} images. {more}")
    if is_near_chance(measures):
        return Verdict("unclear", _why_near_chance(measures, more))
    if evidence := _follows_backgrounds(measures):
        return Verdict("background", evidence)
    kept = {cue: measures[ALONE[cue], "kept"] for cue in (*SIDES, "colour")}
    shape, texture, colour = (measure.estimate() for measure in kept.values())
    if colour.low > 0.5 and colour.value > max(shape.value, texture.value) - 1e-9:
        share = f"Colour alone keeps {_span(colour)} of the accuracy above chance"
        return Verdict("colour", f"{share}, and no other cue keeps more.")
    gap, conflicts = kept["shape"].minus(kept["texture"]), measures.get((CONFLICT, "shape_bias"))
    assert gap
    by_cues = _side(gap, -CLEAR_GAP, CLEAR_GAP)
    cues = (
        f"Shape alone keeps {_span(shape)} of the accuracy above chance, and texture alone "
        f"{_span(texture)}."
    )
    uses_both = min(shape.low, texture.low) > 0
    if not (conflicts and (bias := _shape_bias(conflicts))):
        is_even = uses_both and max(-gap.low, gap.high) < CLEAR_GAP
        name, reason = by_cues or "mixed" * is_even, f"{cues} The conflicts give no shape bias."
    else:
        wins = f"In conflicts, shape outweighs texture in {_span(bias)} of comparisons."
        name, reason = _with_conflicts(conflicts, bias, by_cues, uses_both), f"{cues} {wins}"
        if (conflicts.denominator_hits or 0) < FEW_HITS:
            reason += f" That is based on fewer than {FEW_HITS} hits."
        elif name in SIDES and name == _side(bias, 0.5, 0.5):
            reason = wins
    if name:
        return Verdict(name, reason)
    if max(shape.high, texture.high) < CLEAR_GAP:
        return Verdict(
            "unclear",
            f"{reason} The model may need the cues together, or rely on something else. Look at "
            "the probe's images and heat maps.",
        )
    if (
        limit
        and limit.conflicts
        and conflicts
        and len(conflicts.group_ids) >= limit.conflicts[1] - 1
    ):
        key, most = limit.conflicts
        more = f"Raise {key} from {most:,} to at least {3 * most:,}."
    return Verdict("unclear", f"{reason} There is not enough evidence to tell. {more}")


def _follows_backgrounds(measures: Measures) -> str:
    """Return a sentence with the evidence that swapping backgrounds changes a model's predictions.

    Return "" if there is no clear evidence.
    """
    for condition in (condition for condition, name in measures if name == WITH_IT):
        having, lacking = measures[condition, WITH_IT], measures[condition, WITHOUT_IT]
        if (rise := having.minus(lacking)) and rise.low > FOLLOWED:
            name = condition.removeprefix(OF_CLASS)
            return (
                f"Given the background of '{name}', {_span(having.estimate())} of the other "
                f"classes' images are called '{name}', against {lacking.estimate().value:.0%} "
                "without it."
            )
    if (follows := measures.get((SWAPPED, FOLLOWS))) and follows.estimate().low > FOLLOWED:
        return f"{_span(follows.estimate())} of its predictions follow a swapped background."
    return ""


def _with_conflicts(conflicts: Measure, bias: Estimate, by_cues: str, uses_both: bool) -> str:
    """Combine two tests of a model into the verdict "shape", "texture" or "mixed".

    One test uses images whose shape and texture come from different classes. The other shows each
    cue alone, and `by_cues` is the cue that it favours, if any. The result is empty if there is not
    enough evidence.
    """
    by_conflicts, is_enough = _side(bias, 0.5, 0.5), (conflicts.denominator_hits or 0) >= FEW_HITS
    if {by_cues, by_conflicts} == set(SIDES):
        return "mixed" * is_enough
    if is_enough and by_conflicts:
        return by_conflicts
    # A model that recognises neither cue also has a shape bias near 50%.
    is_balanced = uses_both and max(0.5 - bias.low, bias.high - 0.5) < BALANCED
    return "mixed" if is_enough and is_balanced else by_cues


def _side(estimate: Estimate, below: float, above: float) -> str:
    """Return "shape" if an estimate's whole confidence interval lies higher than `above`.

    Return "texture" if the interval lies lower than `below`, and otherwise an empty string.
    """
    return "shape" if estimate.low > above else "texture" if estimate.high < below else ""


def _shape_bias(conflicts: Measure) -> Estimate | None:
    """Return the shape bias with its interval, or None if either cannot be computed."""
    is_known = conflicts.values.notna().all(axis=None)
    return bias if is_known and not math.isnan((bias := conflicts.estimate()).low) else None


def _why_near_chance(measures: Measures, more: str) -> str:
    """Return the reason for an `unclear` verdict on a model that is not clearly above chance."""
    lead = measures[CLEAN, "lead_over_chance"].estimate()
    if math.isnan(lead.low):
        return "All images are in one group, such as one video. Test the model on several groups."
    start = f"The balanced accuracy lies {_span(lead)} of the way from chance to perfect"
    remedy = more if lead.value > 2 * LEAST_LEAD else "The model needs to be more accurate first."
    return f"{start}, and a verdict needs clearly more than {LEAST_LEAD:.0%}. {remedy}"


def _more_images(samples: int, limit: Limit | None) -> str:
    """Return a sentence that tells the user how many more images to test the model on."""
    wanted = max(ENOUGH_IMAGES, 2 * samples)
    if limit and samples >= limit.images:
        return f"Raise {limit.key} from {limit.images:,} to at least {wanted:,}."
    return f"Test the model on at least {wanted:,} independent images instead of {samples:,}."


def _span(estimate: Estimate) -> str:
    """Format an estimate and its interval in percent, as in `43% (34 to 52)`."""
    value, low, high = estimate.in_percent().values()
    return f"{value:z.0f}% ({low:z.0f} to {high:z.0f})"
