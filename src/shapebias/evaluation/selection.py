"""Picks the regime with the best significant gain, and corrects that for the winner's curse.

The winner's gain is too high on average, because luck helped it to win. Given that it won, its
measured gain follows a normal distribution that is truncated below the smallest gain with which it
would still have won. We report the median-unbiased estimate and the interval under that
distribution, in the hybrid form of Andrews, Kitagawa and McCloskey (2024).
"""

from collections.abc import Callable, Mapping
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from scipy.special import log_ndtr, ndtri

from shapebias.evaluation.statistics import LEVEL, Estimate, Z, holm

# The probability that the true gain lies outside the range that we search. Without such a range, a
# narrow win would get an unbounded interval.
OUTSIDE = 0.001
NARROWEST_WIN = 0.05  # The least margin in standard errors, as discrete accuracies often tie.
STEPS = 2001

K = TypeVar("K")


class Choice(NamedTuple, Generic[K]):
    winner: K
    measured: Estimate
    corrected: Estimate
    as_good: tuple[K, ...]  # Other candidates that are not significantly worse than the winner.


def choose(
    gains: Mapping[K, Estimate],
    floors: Mapping[K, float],
    lead: Callable[[K, K], Estimate | None],
) -> Choice[K] | None:
    """Return the regime with the highest significant gain, if there is one.

    A gain must pass Holm's correction, and exceed the regime's floor. A regime without a floor
    cannot win. `lead` gives the paired difference between two regimes.
    """
    adjusted = dict(zip(gains, holm([gain.p for gain in gains.values()]), strict=True))
    allowed = [key for key, floor in floors.items() if gains[key].value > floor]
    candidates = [key for key in allowed if adjusted[key] < LEVEL]
    if not candidates:
        return None
    winner = max(candidates, key=lambda key: gains[key].value)
    gain, error = gains[winner], _standard_error(gains[winner])
    tests = sum(not other.p < gain.p for other in gains.values())
    least = [floors[winner], -error * ndtri(LEVEL / 2 / tests)]
    gaps = {key: lead(winner, key) for key in allowed if key != winner}
    leads = {key: gap for key, gap in gaps.items() if gap}
    for key, gap in leads.items():
        # The gains share the base model and the test images, so they are correlated: if the
        # winner's gain were lower, the other regime's would be lower too.
        variances = error**2 - _standard_error(gains[key]) ** 2 + _standard_error(gap) ** 2
        closing = variances / (2 * error**2)
        if gap.value >= 0 and closing > 0:
            least.append(gain.value - gap.value / closing)
    as_good = tuple(key for key, gap in leads.items() if key in candidates and not gap.p < LEVEL)
    return Choice(winner, gain, _corrected(gain, max(least), len(gains)), as_good)


def _standard_error(estimate: Estimate) -> float:
    """Derive the standard error from the interval's wider half, as the other may be clipped."""
    return max(estimate.high - estimate.value, estimate.value - estimate.low) / Z


def _corrected(gain: Estimate, least: float, regimes: int) -> Estimate:
    """Correct the gain of the best of so many `regimes`, which needed a gain of `least` to win."""
    error, reach = _standard_error(gain), -ndtri(OUTSIDE / 2 / regimes)
    margin = max((gain.value - least) / error, NARROWEST_WIN)
    # Each value is a possible true gain, in standard errors below the measured gain.
    luck = np.linspace(-reach, reach, STEPS)
    start, end = log_ndtr(-np.maximum(luck - margin, -reach)), log_ndtr(-reach)
    # The probability that a winner with that true gain measures lower than ours did.
    lower = np.expm1(log_ndtr(-luck) - start) / np.expm1(end - start)
    tail = (LEVEL - OUTSIDE) / (1 - OUTSIDE) / 2
    value, low, high = gain.value - error * np.interp([0.5, 1 - tail, tail], lower, luck)
    # After a narrow win, the estimate and both ends of its interval can fall far. We limit that,
    # because Holm's test has shown that there is a gain, and the measured one is still plausible.
    high = np.clip(high, gain.value, 1)
    return Estimate(max(0.0, float(value)), max(-1.0, float(low)), float(high), gain.p)
