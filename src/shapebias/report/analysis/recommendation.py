"""The one rule that says which regime to use. `RULE` states it for the page."""

from collections.abc import Sequence
from typing import NamedTuple

from shapebias.evaluation import selection, statistics
from shapebias.evaluation.statistics import Estimate
from shapebias.report.analysis.left_out import groups_scored
from shapebias.report.analysis.outcomes import Outcome
from shapebias.spec.frozen import Study
from shapebias.spec.registry.regimes import BASE, DOMAINS

RULE = (
    "A regime is recommended if its mean gain in top-1 over Base on {targets} is clear after "
    "Holm's correction for the number of regimes, is larger than the top-1 that it loses on "
    "photos, and hides no clear loss on one of those test sets. It must also beat always "
    "predicting the largest class. Of several such regimes, the one with the highest mean gain "
    "wins; with none, Base does. This choice looked at test data, so the winner's gain and its "
    "interval are corrected for it. All other figures are as measured. Settings and epochs were "
    "chosen on validation data alone."
)


class Recommendation(NamedTuple):
    targets: list[str]  # the test sets that it goes by
    base: Outcome | None  # None without results for it
    chosen: Outcome | None
    gain: Estimate | None = None  # on the targets, corrected for the choice; None where Base stays
    in_distribution: Estimate | None = None  # the change in top-1
    as_good: tuple[Outcome, ...] = ()  # other candidates, which the data cannot tell from it


def too_small(study: Study, outcome: Outcome) -> dict[str, int | None]:
    """Return the extra test sets with no image to score, or with one group and so no interval."""
    own = study.test_sets_of(outcome.cell.dataset)
    probes = {name: probe for name, probe in study.extra_columns.items() if name in own}
    groups = {name: groups_scored(outcome.facts, probe) for name, probe in probes.items()}
    return {name: count for name, count in groups.items() if count in (0, 1)}


def targets_of(study: Study, outcome: Outcome) -> list[str]:
    """Return the user's extra test sets that can show a gain, or else the photos.

    Stylized photos never count, as gains on them do not carry over to real shifts.
    """
    useless = {*DOMAINS, *too_small(study, outcome)}
    return [n for n in study.test_sets_of(outcome.cell.dataset) if n not in useless] or [BASE]


def mean_gain(study: Study, first: Outcome, second: Outcome, on: Sequence[str]) -> Estimate | None:
    """In top-1, paired by image and seed. None until both have all of these results."""
    sets = []
    for name in on:
        one, other = (each.accuracy_on(study, name, "top1") for each in (first, second))
        if not (one and other and (gap := one.minus(other))):
            return None
        sets.append(((one.values - other.values).dropna().to_numpy(), one.group_ids))
    return gap if len(sets) == 1 else statistics.mean_of_sets(sets)


def largest_class_share(study: Study, outcome: Outcome, test_set: str) -> float:
    if probe := study.extra_columns.get(test_set):
        images = next(iter(outcome.probe_predictions[probe][0].values()))
    else:
        images = outcome.images
    return float(images.label.value_counts(normalize=True).max())


def against_guessing(study: Study, outcome: Outcome, test_set: str) -> str | None:
    """Return how its top-1 falls short of clearly beating the largest class, if it does."""
    if not (measure := outcome.accuracy_on(study, test_set, "top1")):
        return None
    value, low, high, _ = measure.estimate()
    if high < (share := largest_class_share(study, outcome, test_set)):
        return "clearly worse"
    return "not clearly better" if min(value, low) <= share else None


def recommend(study: Study, outcomes: Sequence[Outcome]) -> Recommendation:
    """Among the rows of one dataset and model. A given model is not ours to hand over."""
    targets = targets_of(study, outcomes[0])
    rows = {o.cell.regime: o for o in outcomes if o.files and o.cell.regime not in study.given}
    if not (base := rows.pop(BASE, None)):
        return Recommendation(targets, None, None)
    gains, floors, in_distribution = {}, {}, {}
    for name, row in rows.items():
        samples, *each = (mean_gain(study, row, base, [one]) for one in (BASE, *targets))
        if gain := mean_gain(study, row, base, targets):
            gains[name], in_distribution[name] = gain, samples
            loses = any(one and one.high < 0 for one in each)
            if samples and not loses and not against_guessing(study, row, BASE):
                floors[name] = max(0, -samples.value)
    choice = selection.choose(
        gains, floors, lambda first, second: mean_gain(study, rows[first], rows[second], targets)
    )
    if not choice:
        return Recommendation(targets, base, base)
    name, as_good = choice.winner, tuple(rows[other] for other in choice.as_good)
    return Recommendation(
        targets, base, rows[name], choice.corrected, in_distribution[name], as_good
    )
