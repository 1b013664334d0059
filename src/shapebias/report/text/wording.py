"""Sentences that several pages share, and helpers for English."""

from collections.abc import Iterable

from shapebias.data.sets.table import ImageTable
from shapebias.spec.config.datasets import Dataset

ONE_SEED = "With one seed, intervals cover the choice of test images but not training noise."
TAKE_AWAY = (
    "This is the model of fold 1. Its scores pool all {folds} folds, and estimate what such a "
    "model achieves. Do not pick the fold that scored best, as that is mostly luck."
)
FIRST_FOLD_ONLY = (
    "Test results pool {folds} folds. Whatever needs a single model, such as a probe, a cause, a "
    "learning curve or a chosen setting, is that of fold 1, on that fold's images."
)


def kept_together(table: ImageTable, entry: Dataset) -> str:
    """Say what a dataset's split kept together, and what it could not."""
    is_users_split = entry.split == "plain" or entry.keep_split or entry.split_column
    if table.together:
        own = f"We kept together {listed(table.together)}."
    elif table.leaks or table.divided or is_users_split:
        own = "No group of related images was kept together."
    else:
        what = "copies, video frames or identifiers" if entry.duplicates else "identifiers"
        own = f"We found no {what} that images share, so each image counts by itself."
    return " ".join([own, *table.divided])


def listed(parts: Iterable[str], word: str = "and", most: int = 0, rest: str = "more") -> str:
    """Return "a, b and c". Any parts beyond the first `most` are only counted."""
    names = list(parts)
    if most and len(names) > most:
        names[most:] = [f"{len(names) - most:,} {rest}"]
    *others, last = names
    return f"{', '.join(others)} {word} {last}" if others else last


def claim(verdict: str, model: str) -> str:
    """Return a sentence that says what a model relies on, given a verdict such as "shape"."""
    sentences = {
        "unclear": f"It is unclear which cue {model} relies on.",
        "mixed": f"{model} uses both shape and texture.",
        "background": f"{model} relies on the background.",
    }
    return sentences.get(verdict, f"{model} relies on {verdict}.")
