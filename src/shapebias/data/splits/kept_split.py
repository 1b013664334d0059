"""The key `keep_split`, by which images keep their splits from an earlier study's manifest."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from shapebias.common.errors import UserError
from shapebias.common.hashing import digest
from shapebias.data.layouts.parsing import parse
from shapebias.data.splits.partition import Sample
from shapebias.data.splits.stratified import SPLITS


class Placed(NamedTuple):
    path: str
    sha256: str
    split: str


class EarlierSplit:
    def __init__(self, manifest: Path) -> None:
        try:
            sheets = parse(manifest.name, manifest.read_bytes())
        except OSError as error:
            raise UserError(f"Cannot read {manifest}: {error.strerror}.") from error
        for header, *rows in filter(None, sheets.values()):
            if set(Placed._fields) <= set(header.cells):
                columns = list(map(header.cells.index, Placed._fields))
                self.rows = sorted(Placed(*[row(column) for column in columns]) for row in rows)
                break
        else:
            raise UserError(f"{manifest} is not a manifest with columns path, sha256 and split.")
        if odd := next((row for row in self.rows if row.split not in SPLITS), None):
            raise UserError(f"{manifest} puts {odd.path} in '{odd.split}', not train, val or test.")
        self.digest = digest(self.rows)[:16]

    def of(self, samples: Iterable[Sample]) -> dict[str, str]:
        """Return splits by id. A renamed image is known by its bytes, an edited one by its path."""
        exact = {(row.path, row.sha256): row.split for row in self.rows}
        by_bytes = {row.sha256: row.split for row in self.rows}
        by_path = {row.path: row.split for row in self.rows}
        found = {
            p.id: exact.get((p.path, p.sha256)) or by_bytes.get(p.sha256) or by_path.get(p.path)
            for p in samples
        }
        return {key: split for key, split in found.items() if split}
