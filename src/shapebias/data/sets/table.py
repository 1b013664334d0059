"""The table of all of a dataset's images, which training, scores and pages read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from shapebias.common.files import check_format, read_json, write_json
from shapebias.data.splits.partition import Sample
from shapebias.spec.registry.regimes import BASE

TABLE_FORMAT = 1
# The roles beside train, val and test. The first three are those of target images.
UNLABELLED, LABELLED, VALIDATION = "unlabelled", "labelled", "validation"
UNUSED, REJECTED = "unused", "rejected"


@dataclass(frozen=True)
class ImageTable:
    """One row for each image of every set. The dataset's own images are the set `base`."""

    rows: list[Sample]
    # Each pair of duplicates is two rows, and whether one of them is flipped or turned.
    duplicates: Sequence[tuple[int, int, bool]] = ()
    sequences: Sequence[Sequence[int]] = ()  # The rows of each sequence among the dataset's images.
    # The test rows that each given model has seen, each with how that is known.
    seen: Mapping[str, Sequence[tuple[int, str]]] = field(default_factory=dict)
    layout: str = ""
    skipped: Sequence[str] = ()
    together: Sequence[str] = ()  # What the split kept together, each as a phrase.
    divided: Sequence[str] = ()  # Sentences on the identifiers that it could not keep together.
    leaks: Sequence[str] = ()  # These warn of scores that the user's own choices inflate.
    notes: Sequence[str] = ()
    folds: Sequence[int] = ()  # Under cross-validation, the fold that tests each row, or else 0.

    @cached_property
    def classes(self) -> list[str]:
        return sorted({row.label for row in self.images_of(BASE)})

    def images_of(self, name: str) -> list[Sample]:
        """Return the usable images of a set, sorted by id."""
        return [row for row in self.rows if row.set == name and row.role != REJECTED]

    def split(self, role: str) -> list[Sample]:
        return [row for row in self.images_of(BASE) if row.role == role]

    def scored(self, name: str, *given: str) -> list[Sample]:
        """Return the images of a test set that are scored, also for each of these given models."""
        seen = {n for model in given for n, _ in self.seen.get(model, ())}
        tests = (r for n, r in enumerate(self.rows) if r.role == "test" and n not in seen)
        return [row for row in tests if row.set == name and not row.cause]

    @staticmethod
    def pooled(tables: Sequence["ImageTable"]) -> "ImageTable":
        """Join the tables of all folds. Each image has its role in the fold that tests it."""
        first = tables[0]
        if not first.folds:
            return first
        rows = [tables[max(0, fold - 1)].rows[n] for n, fold in enumerate(first.folds)]
        seen = {name: [one for table in tables for one in table.seen[name]] for name in first.seen}
        leaks = max((table.leaks for table in tables), key=len)
        return replace(first, rows=rows, seen=seen, leaks=leaks)

    def write(self, path: Path) -> None:
        values = {name: getattr(self, name) for name in self.__dataclass_fields__}
        write_json(path, {"format": TABLE_FORMAT, **values}, indent=None)

    @classmethod
    def read(cls, path: Path) -> "ImageTable":
        raw = read_json(path)
        check_format(path, raw.pop("format", None), TABLE_FORMAT)
        return cls(**raw | {"rows": [Sample(*row) for row in raw["rows"]]})
