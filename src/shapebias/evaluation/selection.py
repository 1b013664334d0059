"""Choosing the regime with the highest clear gain, and estimating that gain after the choice.

The winner's measured gain is too high on average, since luck helped it to win. Given that it won,
the measurement follows a normal distribution that is cut off below the least gain with which it
would still have won. We report the median-unbiased estimate and the interval under that
distribution, in the hybrid form of Andrews, Kitagawa and McCloskey (2024).
"""

from collections.abc import Callable, Mapping
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from scipy.special import log_ndtr, ndtri

from shapebias.evaluation.statistics import LEVEL, Estimate, Z, holm

# The chance that the truth lies outside the range in which it is sought. Without such a range, a
# narrow win would get an endless interval.
OUTSIDE = 0.001
NARROWEST_WIN = 0.05  # in standard errors. Accuracies move in steps, so exact ties are common.
STEPS = 2001

K = TypeVar("K")


class Choice(NamedTuple, Generic[K]):
    winner: K
    measured: Estimate
    corrected: Estimate
    as_good: tuple[K, ...]  # other candidates, which the data cannot tell from the winner


def choose(
    gains: Mapping[K, Estimate],
    floors: Mapping[K, float],
    lead: Callable[[K, K], Estimate | None],
) -> Choice[K] | None:
    """Return the highest gain that is clear after Holm's correction and lies above its floor.

    A regime without a floor cannot win. `lead` gives the paired difference between two regimes.
    """
    adjusted = dict(zip(gains, holm([gain.p for gain in gains.values()]), strict=True))
    allowed = [key for key, floor in floors.items() if gains[key].value > floor]
    if not (candidates := [key for key in allowed if adjusted[key] < LEVEL]):
        return None
    winner = max(candidates, key=lambda key: gains[key].value)
    gain, error = gains[winner], _standard_error(gains[winner])
    tests = sum(not other.p < gain.p for other in gains.values())
    least = [floors[winner], -error * ndtri(LEVEL / 2 / tests)]
    leads = {key: gap for key in allowed if key != winner and (gap := lead(winner, key))}
    for key, gap in leads.items():
        # The gains share Base and the test images, so the other falls too as the winner's does.
        variances = error**2 - _standard_error(gains[key]) ** 2 + _standard_error(gap) ** 2
        if gap.value >= 0 and (closing := variances / (2 * error**2)) > 0:
            least.append(gain.value - gap.value / closing)
    as_good = tuple(key for key, gap in leads.items() if key in candidates and not gap.p < LEVEL)
    return Choice(winner, gain, _corrected(gain, max(least), len(gains)), as_good)


def _standard_error(estimate: Estimate) -> float:
    """Return that of a normal distribution with the same interval, whose end may be cut off."""
    return max(estimate.high - estimate.value, estimate.value - estimate.low) / Z


def _corrected(gain: Estimate, least: float, regimes: int) -> Estimate:
    error, reach = _standard_error(gain), -ndtri(OUTSIDE / 2 / regimes)
    margin = max((gain.value - least) / error, NARROWEST_WIN)
    # Each is a possible truth, as the number of standard errors that it lies below the measurement.
    luck = np.linspace(-reach, reach, STEPS)
    start, end = log_ndtr(-np.maximum(luck - margin, -reach)), log_ndtr(-reach)
    # How often a winner with that true gain would be measured lower than this one was.
    lower = np.expm1(log_ndtr(-luck) - start) / np.expm1(end - start)
    tail = (LEVEL - OUTSIDE) / (1 - OUTSIDE) / 2
    value, low, high = gain.value - error * np.interp([0.5, 1 - tail, tail], lower, luck)
    # After a narrow win all three can fall far. But Holm's test has shown that there is a gain, and
    # the measured one remains possible.
    high = np.clip(high, gain.value, 1)
    return Estimate(max(0.0, float(value)), max(-1.0, float(low)), float(high), gain.p)
