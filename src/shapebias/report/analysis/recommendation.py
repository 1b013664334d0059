"""Finds the regime that gains most over Base, by the rule in `text/answer_text.py`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shapebias.evaluation import selection, statistics
from shapebias.evaluation.statistics import Estimate
from shapebias.report.analysis.outcomes import Outcome
from shapebias.spec.frozen import Study
from shapebias.spec.registry.regimes import BASE, DOMAINS


class Recommendation(NamedTuple):
    """This holds the training method recommended for one dataset and model, with its gain."""

    targets: list[str]  # the test sets on which the choice is based
    base: Outcome | None  # None if the base regime has no results
    chosen: Outcome | None
    gain: Estimate | None = None  # on the targets, corrected for selection; None if base wins
    as_good: tuple[Outcome, ...] = ()  # other candidates that are not significantly worse


def too_small(study: Study, outcome: Outcome) -> dict[str, int | None]:
    """Return the user's extra test sets that are too small for a recommendation.

    Each name maps to the set's number of independent groups of images, such as videos. That number
    is 0 if no image is left to score, or 1, which allows no confidence interval.
    """
    if not (table := outcome.table):
        return {}
    own = study.test_sets_of(outcome.cell.dataset)
    keys = {name: key for name, key in study.extra_columns.items() if name in own}
    groups = {name: len({row.cluster for row in table.scored(key)}) for name, key in keys.items()}
    return {name: count for name, count in groups.items() if count in (0, 1)}


def targets_of(study: Study, outcome: Outcome) -> list[str]:
    """Return the test sets on which the recommendation of a training method is based.

    These are the user's extra test sets that are large enough to show a gain. If there are none,
    the in-distribution test set is used. Stylized images never count, as gains on them do not carry
    over to real distribution shifts.
    """
    useless = {*DOMAINS, *too_small(study, outcome)}
    return [n for n in study.test_sets_of(outcome.cell.dataset) if n not in useless] or [BASE]


def mean_gain(study: Study, first: Outcome, second: Outcome, on: Sequence[str]) -> Estimate | None:
    """Return the first model's mean top-1 gain over the second on the listed test sets.

    The difference is paired by image and seed. Return None until both models have results on all of
    these test sets.
    """
    sets, folds = [], list[int]()
    for name in on:
        one, other = (each.accuracy_on(study, name, "top1") for each in (first, second))
        if not (one and other and (gap := one.minus(other))):
            return None
        sets.append((np.subtract(*one.paired(other)), one.group_ids))
        folds += one.folds or other.folds or []
    return gap if len(sets) == 1 else statistics.mean_of_sets(sets, folds or None)


def largest_class_share(study: Study, outcome: Outcome, test_set: str) -> float:
    """Return the accuracy, from 0 to 1, of always predicting a test set's largest class."""
    images = next(iter(outcome.predictions[study.extra_columns.get(test_set, BASE)].values()))
    return float(images.label.value_counts(normalize=True).max())


def _beats_guessing(study: Study, outcome: Outcome) -> bool:
    """Return whether a model is clearly better in distribution than predicting one class."""
    measure = outcome.accuracy_on(study, BASE, "top1")
    assert measure
    value, low, *_ = measure.estimate()
    return min(value, low) > largest_class_share(study, outcome, BASE)


def recommend(study: Study, outcomes: Sequence[Outcome]) -> Recommendation:
    """Choose the training method to recommend, from results on one dataset.

    All are compared with the first model that was trained in the ordinary way. A model that the
    user trained elsewhere (under `given`) is never chosen.
    """
    targets = targets_of(study, outcomes[0])
    rows = {o.cell: o for o in outcomes if o.files and o.row.is_fitted}
    if not (base := next((o for o in rows.values() if o.cell.regime == BASE), None)):
        return Recommendation(targets, None, None)
    del rows[base.cell]
    gains, floors = {}, {}
    for name, row in rows.items():
        source, *each = (mean_gain(study, row, base, [one]) for one in (BASE, *targets))
        if gain := mean_gain(study, row, base, targets):
            gains[name] = gain
            loses = any(one and one.high < 0 for one in each)
            if source and not loses and _beats_guessing(study, row):
                floors[name] = max(0, -source.value)
    choice = selection.choose(
        gains, floors, lambda first, second: mean_gain(study, rows[first], rows[second], targets)
    )
    if not choice:
        return Recommendation(targets, base, base)
    as_good = tuple(rows[other] for other in choice.as_good)
    return Recommendation(targets, base, rows[choice.winner], choice.corrected, as_good)
