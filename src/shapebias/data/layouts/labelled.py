"""What every layout's reader returns."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import yaml

from shapebias.common.errors import UserError, suggest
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
# Narrower, as it is asked of folders that could be classes, such as `pregnancy_test`.
TEST_NAME = re.compile(r"(?:test|testing|unlabell?ed)[ _-]?(?:set|data|images|\d*)", re.IGNORECASE)


@dataclass
class Labelled:
    """A dataset's images, by path relative to its folder."""

    layout: str
    labels: dict[str, str]
    rejected: dict[str, str] = field(default_factory=dict)
    orphans: dict[str, str] = field(default_factory=dict)  # rows of a table that name no image
    groups: dict[str, str] = field(default_factory=dict)
    official: dict[str, str] = field(default_factory=dict)  # the dataset's own splits
    skipped: list[str] = field(default_factory=list)  # for people; no part of its identity
    notes: list[str] = field(default_factory=list)  # likewise
    subjects: dict[str, str] = field(default_factory=dict)  # such as patients; likewise

    def keep_copies_together(self, split_mode: str) -> None:
        """Where the split places by group, and no table gives an image one."""
        is_settled = split_mode == "official" and len(set(self.official.values())) > 2
        if split_mode in ("plain", "video") or is_settled:
            return
        if copies := {n: g for n, g in named_copies(self.labels).items() if n not in self.groups}:
            self.groups |= copies
            self.notes.append(
                f"By their names, {len(copies):,} images are augmented copies of "
                f"{len(set(copies.values())):,} photos. Each photo's copies stay in one split."
            )

    def join_all_groups(self) -> None:
        """Count subjects and named copies as groups too, in a set that is only tested on."""
        self.groups = self.subjects | self.groups
        self.keep_copies_together("grouped")

    def samples(self, digests: Mapping[str, str]) -> list[Sample]:
        """As far as they are known before decoding."""
        return [
            Sample(
                key,
                name,
                label,
                self.groups.get(name, ""),
                self.official.get(name, ""),
                digests[name],
            )
            for key, (name, label) in zip(
                without_wrapper(list(self.labels)), self.labels.items(), strict=True
            )
        ]


def split_named(word: str) -> str | None:
    match = SPLIT_NAME.fullmatch(word)
    return SPLIT_WORDS[match[1].lower()] if match else None


def in_test_folder(name: str) -> bool:
    return any(map(TEST_NAME.fullmatch, name.split("/")[-3:-1]))


def clean(text: str) -> str:
    """macOS stores an accent apart from its letter, and spreadsheets hide spaces."""
    return unicodedata.normalize("NFC", text).replace("\u00a0", " ").strip().strip("\u200b\ufeff")


def match_classes(labels: Iterable[str], classes: Sequence[str]) -> dict[str, str]:
    """A second dataset's labels as a first one's classes, whatever their letter case."""
    known = {name.casefold(): name for name in classes}
    matched = {}
    for label in sorted(set(labels)):
        if label not in classes and label.casefold() not in known:
            raise UserError(f"'{label}' is no class of the dataset. {suggest(label, classes)}")
        matched[label] = label if label in classes else known[label.casefold()]
    return matched


def advice(**keys: object) -> str:
    """Lines for the study file, quoted as YAML needs, each between backticks."""
    lines = (
        yaml.safe_dump({key: value}, default_flow_style=True, allow_unicode=True, width=10**6)
        for key, value in keys.items()
    )
    return " with ".join(f"`{line.strip()[1:-1]}`" for line in lines)
