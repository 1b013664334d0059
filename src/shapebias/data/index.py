"""The index of a packed dataset. It holds no split, so that all seeds share the shards."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from shapebias.data.split import split_images
from shapebias.files import check_format, read_json, write_json

INDEX_FORMAT = 1
INDEX = "index.json"


class Photo(NamedTuple):
    id: str
    path: str
    label: str
    width: int
    height: int
    sha256: str


@dataclass(frozen=True)
class Index:
    layout: str
    photos: list[Photo]  # in order of id
    rejected: dict[str, str]

    @cached_property
    def classes(self) -> list[str]:
        return sorted({photo.label for photo in self.photos})

    def splits(self, seed: int) -> dict[str, str]:
        return split_images({photo.id: photo.label for photo in self.photos}, seed)

    def photos_in(self, split: str, seed: int) -> list[Photo]:
        splits = self.splits(seed)
        return [photo for photo in self.photos if splits[photo.id] == split]


def write_index(folder: Path, index: Index) -> None:
    fields = {"layout": index.layout, "photos": index.photos, "rejected": index.rejected}
    write_json(folder / INDEX, {"format": INDEX_FORMAT, **fields})


def read_index(folder: Path) -> Index:
    raw = read_json(folder / INDEX)
    check_format(folder / INDEX, raw.get("format"), INDEX_FORMAT)
    return Index(raw["layout"], [Photo(*row) for row in raw["photos"]], raw["rejected"])
