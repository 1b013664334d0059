"""The lists under `results/data/`, which are views of a dataset's table of images."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from shapebias.common.spreadsheets import escape_formula, escape_path
from shapebias.data.sets.table import REJECTED, ImageTable
from shapebias.data.splits.partition import Sample, group_of
from shapebias.spec.frozen import EXTRA
from shapebias.spec.registry.regimes import BASE
from shapebias.spec.specs import SplitSpec
from shapebias.study.inputs.sets import title_of

KINDS = IDENTICAL, SIMILAR, TURNED = "identical", "near-identical", "flipped or turned"


class Duplicates(NamedTuple):
    kind: str
    first: Sample
    second: Sample

    @property
    def conflict(self) -> bool:
        return len({self.first.label, self.second.label} - {""}) > 1


def duplicate_pairs(table: ImageTable) -> Iterator[Duplicates]:
    """Yield the pairs of duplicates within each set."""
    for a, b, is_turned in table.duplicates:
        first, second = table.rows[a], table.rows[b]
        if first.set == second.set:
            kind = IDENTICAL if first.pixels == second.pixels else TURNED if is_turned else SIMILAR
            yield Duplicates(kind, first, second)


def images(folds: Sequence[ImageTable]) -> pd.DataFrame:
    """Return every file of every set with its role, and any reason why it is left out.

    Cross-validation adds the fold that tests each image, and the image's role in every fold.
    """
    table = ImageTable.pooled(folds)
    rows = [
        (title_of(r.set), r.path, r.label, r.cluster, r.role, r.detail or r.cause)
        for r in table.rows
    ]
    frame = pd.DataFrame(rows, columns=["set", "path", "label", "group", "role", "left_out"])
    if not table.folds:
        return frame
    roles = {f"role_{n}": [row.role for row in own.rows] for n, own in enumerate(folds, 1)}
    return frame.assign(fold=[fold or "" for fold in table.folds], **roles)


def manifest(table: ImageTable, spec: SplitSpec) -> pd.DataFrame:
    """Return the dataset's own images. `unit` names those that the split kept together."""
    own = table.images_of(BASE)
    paths = {row.id: row.path for row in own}
    rows = [
        (r.path, r.label, r.role, group_of(r, spec), paths[r.unit], r.width, r.height, r.sha256)
        for r in own
    ]
    columns = ["path", "label", "split", "group", "unit", "width", "height", "sha256"]
    return pd.DataFrame(rows, columns=columns)


def duplicates(table: ImageTable) -> pd.DataFrame:
    """Return the pairs of duplicates. In a further set, the split is that set's name."""

    def cells(row: Sample) -> tuple[object, ...]:
        split = row.role if row.set == BASE else title_of(row.set)
        return escape_path(row.path), escape_formula(row.label), split

    rows = [(p.kind, p.conflict, *cells(p.first), *cells(p.second)) for p in duplicate_pairs(table)]
    sides = [f"{side}{name}" for side in ("", "twin_") for name in ("path", "label", "split")]
    return pd.DataFrame(rows, columns=["kind", "conflicting_labels", *sides])


def left_out(table: ImageTable) -> pd.DataFrame:
    """Return the images that are not scored although their set is a test set, or are not used."""
    found = []
    for row in (row for row in table.rows if row.role != REJECTED):
        if row.cause or (row.set.startswith(EXTRA) and row.role != "test"):
            found.append(("all", row, row.detail or f"taken as {row.role} target image"))
    found += [(model, table.rows[n], why) for model, seen in table.seen.items() for n, why in seen]
    rows = [
        ("test" if row.set == BASE else title_of(row.set), models, escape_path(row.path), why)
        for models, row, why in found
    ]
    return pd.DataFrame(rows, columns=["test_set", "models", "path", "reason"])
