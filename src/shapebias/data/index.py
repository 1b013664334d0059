"""The index of a pack, which lists its images. It says nothing of their roles in a study."""

from pathlib import Path
from typing import NamedTuple

from shapebias.common.files import check_format, read_json, write_json
from shapebias.data.splits.partition import Sample
from shapebias.spec.migrations import migrate_index

INDEX_FORMAT = 3
INDEX = "index.json"


class Index(NamedTuple):
    layout: str
    samples: list[Sample]  # sorted by id
    rejected: dict[str, str]
    orphans: dict[str, str]
    skipped: list[str]


def write_index(folder: Path, index: Index) -> None:
    write_json(folder / INDEX, {"format": INDEX_FORMAT, **index._asdict()}, indent=None)


def read_index(folder: Path) -> Index:
    raw = migrate_index(read_json(folder / INDEX), folder)
    check_format(folder / INDEX, raw.pop("format", None), INDEX_FORMAT)
    raw["samples"] = [Sample(*row) for row in raw["samples"]]
    return Index(**raw)
