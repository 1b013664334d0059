"""Widening the grid around the best setting, as in Brochu (2019), sections 2.3.1 and 2.4.

An "axis" is one hyperparameter.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from shapebias.spec import records
from shapebias.spec.specs import Setting

RATES = ("classifier_rate", "backbone_rate")
BOUNDS = {
    **dict.fromkeys(RATES, (1e-7, 1e-1)),
    "weight_decay": (1e-8, 1e-1),
    "dann_lambda": (1e-7, 10.0),
}
CLOSE_ENOUGH = 2  # No value is worth trying between two learning rates within this factor.
# A run has learnt nothing if its loss and error rate both exceed this share of those of chance.
AT_CHANCE = 0.9


class Step(NamedTuple):
    setting: Setting
    reason: str


class Decision(NamedTuple):
    winner: Setting | None
    steps: tuple[Step, ...]
    stop: str | None  # This says why the search ends, if there are no steps.


def free_axes(first_round: Sequence[Setting]) -> tuple[str, ...]:
    """Return the axes that the search may change: those with several values in the grid."""
    return tuple(axis for axis in BOUNDS if len({getattr(s, axis) for s in first_round}) > 1)


def most_steps(free: Sequence[str]) -> int:
    """Return the largest number of new settings that one search round can add."""
    return len(free) + bool(set(RATES) & set(free))


def decide(tried: Mapping[Setting, records.Record], free: Sequence[str], is_last: bool) -> Decision:
    ranked = records.ranked(tried, lambda setting: setting.label)
    if not ranked:
        proposed = _lower_learning_rates(list(tried), free)
    elif all(_is_at_chance(tried[setting]) for setting in ranked):
        by_loss = sorted(ranked, key=lambda setting: tried[setting]["val_loss"])
        proposed = (
            Step(setting, f"{reason} (by loss, as no run has learnt yet)")
            for setting, reason in _around(by_loss, list(tried), free)
        )
    else:
        proposed = _around(ranked, list(tried), free)
    steps = tuple({s.setting: s for s in proposed if s.setting not in tried}.values())
    winner = ranked[0] if ranked else None
    if not steps:
        return Decision(winner, (), _why_settled(winner, list(tried), free))
    if is_last:
        return Decision(winner, (), f"search.rounds is spent, although {steps[0].reason}")
    return Decision(winner, steps, None)


def _is_at_chance(record: records.Record) -> bool:
    """The top-1 accuracy of a run that has learnt nothing is noise, and would mislead."""
    classes, errors = len(record["classes"]), 1 - record["val_top1"] / 100
    return bool(min(record["val_loss"] / math.log(classes), errors / (1 - 1 / classes)) > AT_CHANCE)


def _moved(setting: Setting, changes: Mapping[str, float]) -> Setting:
    return Setting(**{**setting.model_dump(), **changes})


def _times(value: float, factor: float) -> float:
    """Round the product, or floating-point error could give one run two names."""
    return float(f"{value * factor:.6g}")


def _past_the_edge(winner: Setting, tried: Sequence[Setting], axis: str) -> float | None:
    """Return ten times or a tenth of the best value, if it is at the grid's edge and not zero."""
    value, values = getattr(winner, axis), [getattr(setting, axis) for setting in tried]
    factor = 10 if value == max(values) else 0.1 if value == min(values) else 0
    return _times(value, factor) or None


def _gain_elsewhere(ranked: Sequence[Setting], axis: str) -> float | None:
    """Return ten times or a tenth of the best run's value, if that improved another run.

    The search changes one axis at a time. If two changes both help in the same round, the best run
    has only one of them, so the other is worth trying on top.
    """
    places, value = {setting: n for n, setting in enumerate(ranked)}, getattr(ranked[0], axis)
    for neighbour in (_times(value, 10), _times(value, 0.1)):
        pairs = ((s, _moved(s, {axis: neighbour})) for s in ranked if getattr(s, axis) == value)
        pair = next((pair for pair in pairs if pair[1] in places), None)
        if pair and places[pair[1]] < places[pair[0]]:
            return neighbour
    return None


def _around(
    ranked: Sequence[Setting], tried: Sequence[Setting], free: Sequence[str]
) -> Iterator[Step]:
    winner = ranked[0]
    edges = {axis: value for axis in free if (value := _past_the_edge(winner, tried, axis))}
    for axis in free:
        if axis not in edges and (value := _gain_elsewhere(ranked, axis)):
            yield Step(_moved(winner, {axis: value}), f"{axis} {value:g} helped an earlier winner")
    moves = {a: value for a, value in edges.items() if BOUNDS[a][0] <= value <= BOUNDS[a][1]}
    sides = {a: "highest" if value > getattr(winner, a) else "lowest" for a, value in moves.items()}
    for axis, value in moves.items():
        reason = f"the best {axis}, {getattr(winner, axis):g}, is the {sides[axis]} tried"
        yield Step(_moved(winner, {axis: value}), reason)
    if all(rate in moves for rate in RATES) and sides[RATES[0]] == sides[RATES[1]]:
        both = {rate: moves[rate] for rate in RATES}
        yield Step(_moved(winner, both), f"both best rates are the {sides[RATES[0]]} tried")
    if not any(rate in moves for rate in RATES):
        yield from _between(ranked)


def _between(ranked: Sequence[Setting]) -> Iterator[Step]:
    """Yield the geometric means of the two best pairs of learning rates, unless they are close."""
    winner = ranked[0]
    others = ({r: (getattr(winner, r), getattr(s, r)) for r in RATES} for s in ranked)
    pairs = next((p for p in others if any(a != b for a, b in p.values())), {})
    if any(max(pair) / min(pair) > CLOSE_ENOUGH for pair in pairs.values()):
        middle = {r: float(f"{math.sqrt(a * b):.2g}") for r, (a, b) in pairs.items() if a != b}
        yield Step(_moved(winner, middle), "the two best pairs of rates have room between them")


def _lower_learning_rates(tried: Sequence[Setting], free: Sequence[str]) -> Iterator[Step]:
    """Yield a tenth of the lowest learning rates, unless they are fixed or at their bound."""
    lowest = min(tried, key=lambda s: (s.backbone_rate, s.classifier_rate, s.label))
    moves = {rate: _times(getattr(lowest, rate), 0.1) for rate in RATES if rate in free}
    allowed = {rate: value for rate, value in moves.items() if value >= BOUNDS[rate][0]}
    if allowed:
        yield Step(_moved(lowest, allowed), "every run diverged")


def _why_settled(winner: Setting | None, tried: Sequence[Setting], free: Sequence[str]) -> str:
    if not winner:
        return "every run diverged"
    if bound := [axis for axis in free if _past_the_edge(winner, tried, axis)]:
        return f"{' and '.join(bound)} reached the search's bound, and nothing else moves"
    return "nothing moves" if free else "every axis is fixed"
