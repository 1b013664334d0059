"""This module holds phrases and small helpers from which the report builds its sentences."""

from collections.abc import Iterable

from shapebias.data.sets.table import ImageTable
from shapebias.spec.config.datasets import Dataset


def kept_together(table: ImageTable, entry: Dataset) -> str:
    """Return the sentences that say what a dataset's split kept together, and what it could not."""
    if table.together:
        own = f"We kept together {listed(table.together)}."
    elif (
        table.leaks
        or table.divided
        or entry.split == "plain"
        or entry.keep_split
        or entry.split_column
    ):
        own = "No group of related images was kept together."
    else:
        searched = "copies, video frames or " if entry.duplicates else ""
        own = (
            f"We found no {searched}identifiers that images share, so each image counts by itself."
        )
    return " ".join([own, *table.divided])


def listed(parts: Iterable[str], word: str = "and") -> str:
    """Join phrases into an English list, such as "a, b and c"."""
    *others, last = parts
    return f"{', '.join(others)} {word} {last}" if others else last


def capitalised(text: str) -> str:
    """Unlike `str.capitalize`, leave the other letters as they are."""
    return text[:1].upper() + text[1:]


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
