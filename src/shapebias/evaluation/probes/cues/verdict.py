"""Decides whether a model relies on shape, texture, colour or the background."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from shapebias.evaluation.probes.measures import Measure, Measures
from shapebias.evaluation.probes.stimuli import ALONE, CLEAN, CONFLICT, SWAPPED
from shapebias.evaluation.statistics import FEW_HITS, Estimate

MIN_IMAGES, ENOUGH_IMAGES = 40, 100
LEAST_LEAD = 0.1  # Accuracy must clearly exceed this share of the way from chance to 100%.
CLEAR_GAP = 0.25  # To favour a cue, the accuracies kept with shape and texture must differ by this.
BALANCED = 0.15  # A shape bias is balanced if its whole interval lies this near to 50%.
SIDES = ("shape", "texture")
# A swapped background must clearly raise the share of predictions of its class by this much.
FOLLOWED = 0.2
# These name the measures of swapped backgrounds: over all classes, and with and without the
# background of the one class that the condition names after `OF_CLASS`.
FOLLOWS, WITH_IT, WITHOUT_IT = "follows_background", "predicted_with_it", "predicted_without_it"
OF_CLASS = "background of "


class Verdict(NamedTuple):
    name: str  # One of shape, texture, colour, background, mixed or unclear.
    reason: str


class Limit(NamedTuple):
    """The most test images to edit, and the key or flag that sets this number."""

    key: str
    images: int
    conflicts: tuple[str, int] | None = None  # An audit limits its conflicts too, by this flag.


def is_near_chance(measures: Measures) -> bool:
    """Return whether accuracy on unedited images is too near chance to tell what a model uses."""
    return not measures[CLEAN, "lead_over_chance"].estimate().low > LEAST_LEAD


def only_predictions(measures: Measures) -> Iterator[str]:
    """Yield a warning for each cue with which alone the model predicts a single class."""
    for condition in (ALONE[cue] for cue in (*SIDES, "colour")):
        if name := measures[condition, "kept"].only_prediction:
            yield (
                f"With {condition} the model predicts '{name}' for every image, so it keeps 0% "
                "there. It may still use this cue in unchanged images."
            )


def verdict_of(measures: Measures, limit: Limit | None = None) -> Verdict:
    """Decide which cue a model relies on. An `unclear` verdict may suggest raising `limit`."""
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
    bias = _shape_bias(conflicts)
    if not (conflicts and bias):
        name, reason = by_cues, f"{cues} The conflicts give no shape bias."
        if not name and uses_both and max(-gap.low, gap.high) < CLEAR_GAP:
            name = "mixed"
    else:
        wins = f"In conflicts, shape outweighs texture in {_span(bias)} of comparisons."
        by_conflicts, reason = _side(bias, 0.5, 0.5), f"{cues} {wins}"
        disagree = {by_cues, by_conflicts} == set(SIDES)
        # A model that recognises neither cue also has a shape bias near 50%.
        is_balanced = uses_both and max(0.5 - bias.low, bias.high - 0.5) < BALANCED
        if (conflicts.denominator_hits or 0) < FEW_HITS:
            name = "" if disagree else by_cues
            reason += f" That is based on fewer than {FEW_HITS} hits."
        elif by_conflicts and not disagree:
            name, reason = by_conflicts, wins
        else:
            name = "mixed" if disagree or is_balanced else by_cues
    if name:
        return Verdict(name, reason)
    if max(shape.high, texture.high) < CLEAR_GAP:
        advice = "The model may need the cues together, or rely on something else."
        return Verdict("unclear", f"{reason} {advice} Look at the probe's images and heat maps.")
    if limit and limit.conflicts and conflicts:
        key, most = limit.conflicts
        if len(conflicts.group_ids) >= most - 1:
            more = f"Raise {key} from {most:,} to at least {3 * most:,}."
    return Verdict("unclear", f"{reason} There is not enough evidence to tell. {more}")


def _follows_backgrounds(measures: Measures) -> str:
    """Return the evidence that swapped backgrounds change the predictions, or "" if it is weak."""
    for condition in (condition for condition, name in measures if name == WITH_IT):
        having, lacking = measures[condition, WITH_IT], measures[condition, WITHOUT_IT]
        rise = having.minus(lacking)
        if rise and rise.low > FOLLOWED:
            name = condition.removeprefix(OF_CLASS)
            return (
                f"Given the background of '{name}', {_span(having.estimate())} of the other "
                f"classes' images are called '{name}', against {lacking.estimate().value:.0%} "
                "without it."
            )
    follows = measures.get((SWAPPED, FOLLOWS))
    if follows and follows.estimate().low > FOLLOWED:
        return f"{_span(follows.estimate())} of its predictions follow a swapped background."
    return ""


def _side(estimate: Estimate, below: float, above: float) -> str:
    """Return the cue that the whole interval favours, or ""."""
    return "shape" if estimate.low > above else "texture" if estimate.high < below else ""


def _shape_bias(conflicts: Measure | None) -> Estimate | None:
    if not (conflicts and conflicts.values.notna().all(axis=None)):
        return None
    bias = conflicts.estimate()
    return None if math.isnan(bias.low) else bias


def _why_near_chance(measures: Measures, more: str) -> str:
    lead = measures[CLEAN, "lead_over_chance"].estimate()
    if math.isnan(lead.low):
        return "All images are in one group, such as one video. Test the model on several groups."
    start = f"The balanced accuracy lies {_span(lead)} of the way from chance to perfect"
    remedy = more if lead.value > 2 * LEAST_LEAD else "The model needs to be more accurate first."
    return f"{start}, and a verdict needs clearly more than {LEAST_LEAD:.0%}. {remedy}"


def _more_images(samples: int, limit: Limit | None) -> str:
    wanted = max(ENOUGH_IMAGES, 2 * samples)
    if limit and samples >= limit.images:
        return f"Raise {limit.key} from {limit.images:,} to at least {wanted:,}."
    return f"Test the model on at least {wanted:,} independent images instead of {samples:,}."


def _span(estimate: Estimate) -> str:
    """Format an estimate and its interval in percent, as in `43% (34 to 52)`."""
    value, low, high = estimate.in_percent().values()
    return f"{value:z.0f}% ({low:z.0f} to {high:z.0f})"
