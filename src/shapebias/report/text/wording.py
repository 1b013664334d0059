"""Small helpers for sentences."""

from collections.abc import Iterable

_SHARES = "near 64/16/20 within each class"
# How a dataset was split, by the split's name.
SPLITS = {
    "auto": f"{_SHARES}, with groups, duplicates and sequences of similar images kept together",
    "plain": "at random, 64/16/20 within each class",
    "grouped": f"{_SHARES}, with groups and identical images kept together",
    "similar": f"{_SHARES}, with groups and near-identical images kept together",
    "copies": f"{_SHARES}, with groups and near-identical, flipped and turned images kept together",
    "video": "by video, as near to 64/16/20 as the videos allow",
    "official": "as its authors split it",
}


def listed(parts: Iterable[str]) -> str:
    """`a, b and c`."""
    *others, last = parts
    return f"{', '.join(others)} and {last}" if others else last


def counted(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"
