"""This module defines the result of label detection, and helpers for class and split names."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import yaml

from shapebias.data.io.names import without_wrapper
from shapebias.data.splits.augmented import named_copies
from shapebias.data.splits.partition import Sample

SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
SPLIT_NAME = re.compile(
    rf"(?:.*[ _-])?({'|'.join(SPLIT_WORDS)})[ _-]?(?:set|data|images|labels|\d*)", re.IGNORECASE
)


@dataclass
class Labelled:
    """This holds the label, group and official split of each image in a dataset, by relative path.

    A group is a set of images that must stay in one split, such as the images of one patient.
    """

    layout: str  # where the labels come from, in words
    labels: dict[str, str]
    rejected: dict[str, str] = field(default_factory=dict)  # why an image has no usable label
    orphans: dict[str, str] = field(default_factory=dict)  # the ids in a table that name no image
    groups: dict[str, str] = field(default_factory=dict)  # A group's images stay in one split.
    official: dict[str, str] = field(default_factory=dict)  # the dataset's own split of each image
    # The remaining fields are not part of the dataset's digest.
    skipped: list[str] = field(default_factory=list)  # what was left out, for the user to read
    notes: list[str] = field(default_factory=list)  # warnings for the user to read
    renamed: set[str] = field(default_factory=set)  # the entries of `rename` that applied

    def keep_copies_together(self, split_mode: str) -> None:
        """Group each image with its augmented copies (`a1_flip.jpg`), so that they share a split.

        Nothing changes if the way of splitting ignores groups. An image that already has a group
        from a table keeps that group.
        """
        is_settled = split_mode == "official" and len(set(self.official.values())) > 2
        if split_mode in ("plain", "video") or is_settled:
            return
        if copies := {n: g for n, g in named_copies(self.labels).items() if n not in self.groups}:
            self.groups |= copies
            self.notes.append(
                f"By their names, {len(copies):,} images are augmented copies of "
                f"{len(set(copies.values())):,} originals. Each one's copies stay in one split."
            )

    def samples(self, digests: Mapping[str, str]) -> list[Sample]:
        """Return a `Sample` for each labelled image, with the fields that need no decoding."""
        ids, groups, splits = without_wrapper(list(self.labels)), self.groups, self.official
        return [
            Sample(key, name, label, groups.get(name, ""), splits.get(name, ""), digests[name])
            for key, (name, label) in zip(ids, self.labels.items(), strict=True)
        ]


def split_named(word: str) -> str | None:
    """Return the split (train, val or test) that a word like `Training_set` means, or None."""
    match = SPLIT_NAME.fullmatch(word)
    return SPLIT_WORDS[match[1].lower()] if match else None


def first_split(words: Iterable[str]) -> str | None:
    """Return the split that the first of several words or folder names means, or None."""
    return next(filter(None, map(split_named, words)), None)


def clean(text: str) -> str:
    """Normalise a label or file name, so that texts which look the same also compare as equal.

    A letter and its accent, which macOS stores as two characters, become one character. Spaces at
    both ends are removed, including invisible ones.
    """
    return unicodedata.normalize("NFC", text).replace("\u00a0", " ").strip().strip("\u200b\ufeff")


def class_matcher(classes: Iterable[str]) -> Callable[[str], str]:
    """Return a function that gives a label's class whatever its letter case, or "" for none."""
    exact = {name: name for name in classes}
    by_case = {name.casefold(): name for name in exact}
    return lambda label: exact.get(label) or by_case.get(label.casefold(), "")


def advice(**keys: object) -> str:
    """Format settings as YAML between backticks, for a message that tells the user what to set."""
    lines = (
        yaml.safe_dump({key: value}, default_flow_style=True, allow_unicode=True, width=10**6)
        for key, value in keys.items()
    )
    return " with ".join(f"`{line.strip()[1:-1]}`" for line in lines)
