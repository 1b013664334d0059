"""Successive halving (Jamieson and Talwalkar, 2016), which drops poor runs early."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from shapebias.spec import records
from shapebias.spec.config.sections import Search, Train
from shapebias.spec.specs import Setting


class Cut(NamedTuple):
    """All runs pause after `epochs` epochs, and only the best `keep` of them continue."""

    epochs: int
    keep: int


class RungResult(NamedTuple):
    setting: Setting
    goes_on: bool
    reason: str


def cuts(settings: int, search: Search, train: Train) -> list[Cut]:
    """Each rung comes after `search.factor` times as many epochs, and divides the runs by that."""
    keeps = []
    while search.method == "halving" and settings >= search.factor:
        settings //= search.factor
        keeps.append(settings)
    first = search.first_rung or train.expected_epochs / search.factor ** len(keeps)
    # Where rounding gives two rungs the same epoch, the later rung replaces the earlier one.
    rungs = {math.ceil(round(first * search.factor**n, 6)): keep for n, keep in enumerate(keeps)}
    return [Cut(epochs, keep) for epochs, keep in rungs.items() if epochs < train.max_epochs]


def _best_first(tried: Mapping[Setting, records.Record]) -> list[Setting]:
    """Rank the paused runs by validation loss, which early on predicts better than accuracy.

    Runs that select by balanced accuracy are ranked by that, as the loss is not class-balanced.
    """
    ranked = records.ranked(tried, lambda setting: setting.label, records.PAUSED)
    if not any("val_balanced" in tried[setting] for setting in ranked):
        ranked.sort(key=lambda setting: tried[setting]["val_loss"])
    return ranked


def runner_up(
    tried: Mapping[Setting, records.Record], paused_at: Mapping[Setting, int]
) -> Setting | None:
    """If all runs that went on diverged, return the best of those that paused last."""
    if any(record["state"] == records.FINISHED for record in tried.values()):
        return None
    return max(_best_first(tried), key=paused_at.__getitem__, default=None)


def rule(tried: Mapping[Setting, records.Record], cut: Cut) -> list[RungResult]:
    """Say whether each of the runs at a rung may continue, and why."""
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
    # If every run diverged, all are passed on, so that the next round learns of the divergence.
    return rung_results + [
        RungResult(s, not ranked, "it diverged") for s in tried if s not in ranked
    ]
