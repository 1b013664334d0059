"""The labels of a set, and the words for classes and splits."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable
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
    """The label, group and official split of each image, by its path."""

    layout: str  # where the labels come from, in words
    labels: dict[str, str]
    rejected: dict[str, str] = field(default_factory=dict)  # why an image has no usable label
    orphans: dict[str, str] = field(default_factory=dict)  # the ids in a table that name no image
    groups: dict[str, str] = field(default_factory=dict)  # such as each image's patient
    official: dict[str, str] = field(default_factory=dict)  # the dataset's own split of each image
    # The remaining fields are not part of the dataset's digest.
    skipped: list[str] = field(default_factory=list)  # what was left out, for the user to read
    notes: list[str] = field(default_factory=list)  # warnings for the user to read
    renamed: set[str] = field(default_factory=set)  # the entries of `rename` that applied

    def keep_copies_together(self, split_mode: str) -> None:
        """Group each image that has no group with its augmented copies, such as `a1_flip.jpg`."""
        is_settled = split_mode == "official" and len(set(self.official.values())) > 2
        if split_mode in ("plain", "video") or is_settled:
            return
        if copies := {n: g for n, g in named_copies(self.labels).items() if n not in self.groups}:
            self.groups |= copies
            self.notes.append(
                f"By their names, {len(copies):,} images are augmented copies of "
                f"{len(set(copies.values())):,} originals. Each one's copies stay in one split."
            )

    def samples(self) -> list[Sample]:
        ids, groups, splits = without_wrapper(list(self.labels)), self.groups, self.official
        return [
            Sample(key, name, label, groups.get(name, ""), splits.get(name, ""), sha256="")
            for key, (name, label) in zip(ids, self.labels.items(), strict=True)
        ]


def split_named(word: str) -> str | None:
    """Return the split (train, val or test) that a word like `Training_set` means, or None."""
    match = SPLIT_NAME.fullmatch(word)
    return SPLIT_WORDS[match[1].lower()] if match else None


def first_split(words: Iterable[str]) -> str | None:
    return next(filter(None, map(split_named, words)), None)


def clean(text: str) -> str:
    """Make texts that look the same equal: join macOS's accents, and strip invisible spaces."""
    return unicodedata.normalize("NFC", text).replace("\u00a0", " ").strip().strip("\u200b\ufeff")


def class_matcher(classes: Collection[str]) -> Callable[[str], str]:
    """Return a function that gives a label's class whatever its letter case, or "" for none."""
    exact, by_case = set(classes), {name.casefold(): name for name in classes}
    return lambda label: label if label in exact else by_case.get(label.casefold(), "")


def advice(**keys: object) -> str:
    """Format settings as YAML between backticks, for a message that tells the user what to set."""
    lines = (
        yaml.safe_dump({key: value}, default_flow_style=True, allow_unicode=True, width=10**6)
        for key, value in keys.items()
    )
    return " with ".join(f"`{line.strip()[1:-1]}`" for line in lines)
