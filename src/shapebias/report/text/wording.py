"""This module holds phrases and small helpers from which the report builds its sentences."""

from collections.abc import Iterable

_SHARES = "at about 64/16/20 within each class"
# For each kind of split, this completes "The dataset was split into ... sets" in the methods text.
SPLITS = {
    "auto": f"{_SHARES}, with groups, duplicates and sequences of similar images kept together",
    "plain": "at random, 64/16/20 within each class",
    "grouped": f"{_SHARES}, with groups and identical images kept together",
    "similar": f"{_SHARES}, with groups and near-identical images kept together",
    "copies": f"{_SHARES}, with groups and near-identical, flipped or rotated images kept together",
    "video": "by video, as close to 64/16/20 as the videos allow",
    "official": "as its authors split it",
}


def listed(parts: Iterable[str]) -> str:
    """Join phrases into an English list, such as "a, b and c"."""
    *others, last = parts
    return f"{', '.join(others)} and {last}" if others else last


def counted(number: int, thing: str) -> str:
    """Return a number with its noun in the singular or plural, such as "3 epochs"."""
    return f"{number:,} {thing}{'' if number == 1 else 's'}"


def claim(verdict: str, model: str) -> str:
    """Return a sentence that says what a model relies on, given a verdict such as "shape"."""
    if verdict == "unclear":
        return f"It is unclear which cue {model} relies on."
    cue = "the background" if verdict == "background" else verdict
    uses = "uses both shape and texture" if verdict == "mixed" else f"relies on {cue}"
    return f"{model} {uses}."
