"""Successive halving (Jamieson and Talwalkar, 2016), from validation results alone."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from shapebias.spec import records
from shapebias.spec.config.sections import Search, Train
from shapebias.spec.specs import Setting


class Cut(NamedTuple):
    epochs: int
    keep: int  # how many settings go on from there


class RungResult(NamedTuple):
    setting: Setting
    goes_on: bool
    reason: str


def cuts(settings: int, search: Search, train: Train) -> list[Cut]:
    """Each rung has `factor` times the epochs of the one before, for that share of its settings."""
    keeps = []
    while search.method == "halving" and (settings := settings // search.factor):
        keeps.append(settings)
    first = search.first_rung or train.expected_epochs / search.factor ** len(keeps)
    # Where rounding gives two rungs the same epoch, the later one counts.
    rungs = {math.ceil(round(first * search.factor**n, 6)): keep for n, keep in enumerate(keeps)}
    return [Cut(epochs, keep) for epochs, keep in rungs.items() if epochs < train.max_epochs]


def _best_first(tried: Mapping[Setting, records.Record]) -> list[Setting]:
    """Those at a rung. So early, the loss foretells the end better than accuracy does."""
    ranked = records.ranked(tried, lambda setting: setting.label, records.PAUSED)
    if not any("val_balanced" in tried[setting] for setting in ranked):  # the loss is not balanced
        ranked.sort(key=lambda setting: tried[setting]["val_loss"])
    return ranked


def runner_up(
    tried: Mapping[Setting, records.Record], paused_at: Mapping[Setting, int]
) -> Setting | None:
    """Where all that went on diverged: the best that paused at the latest rung."""
    if any(record["state"] == records.FINISHED for record in tried.values()):
        return None
    return max(_best_first(tried), key=paused_at.__getitem__, default=None)


def rule(tried: Mapping[Setting, records.Record], cut: Cut) -> list[RungResult]:
    ranked = _best_first(tried)
    rung_results = [
        RungResult(
            setting,
            place <= cut.keep,
            f"place {place} of {len(tried)} by epoch {cut.epochs}, with a validation loss of "
            f"{tried[setting]['val_loss']:.3f} and an accuracy of "
            f"{records.selection_score(tried[setting])[0]:.1f}%; {cut.keep} can go on",
        )
        for place, setting in enumerate(ranked, 1)
    ]
    # If all diverged they all stay, as that is what the next round must hear of.
    return rung_results + [
        RungResult(s, not ranked, "it diverged") for s in tried if s not in ranked
    ]
