"""This module reads and writes the index, a file that lists the images of a cached dataset.

The index does not assign images to the training, validation and test splits. So the images need to
be stored only once, however they are split.
"""

from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path

from shapebias.common.files import check_format, read_json, write_json
from shapebias.data.splits.partition import Partition, Sample, digest_of_groups, pairs_in, partition
from shapebias.spec.migrations import migrate_index
from shapebias.spec.specs import SplitSpec

INDEX_FORMAT = 2
INDEX, REJECTED = "index.json", "rejected.json"


@dataclass(frozen=True)
class Index:
    """An `Index` lists the images of a cached dataset, with all that is needed to split them."""

    layout: str
    samples: list[Sample]  # They are sorted by id.
    similar: list[list[int]]  # Each pair holds the positions of two near-duplicates in `samples`.
    orphans: dict[str, str]
    skipped: list[str]
    turned: list[list[int]]  # Each pair holds the positions of two flipped or rotated copies.
    kept: dict[str, str]  # This maps an image's id to the split that an earlier manifest gave it.
    # The study keeps these duplicates and sequences in one split. They are not stored in the cache.
    groups: list[list[str]] = field(default_factory=list)

    @cached_property
    def classes(self) -> list[str]:
        return sorted({sample.label for sample in self.samples})

    def partition(self, spec: SplitSpec) -> Partition:
        """Divide the images into training, validation and test splits, by the given settings."""
        duplicates = {"similar": self.similar, "copies": self.similar + self.turned}.get(
            spec.mode, []
        )
        pairs = [(self.samples[a].id, self.samples[b].id) for a, b in duplicates]
        if spec.found_groups:
            if spec.found_groups != digest_of_groups(self.groups):
                raise ValueError("The index lacks the image groups that this split was made with.")
            ids = {sample.id for sample in self.samples}
            pairs += pairs_in(own for g in self.groups if (own := [key for key in g if key in ids]))
        return partition(self.samples, spec, pairs, self.kept)

    def samples_in(self, split: str, spec: SplitSpec) -> list[Sample]:
        splits = self.partition(spec).splits
        return [sample for sample in self.samples if splits[sample.id] == split]


def write_index(folder: Path, index: Index, rejected: dict[str, str]) -> None:
    values = {f.name: getattr(index, f.name) for f in fields(index) if f.name != "groups"}
    write_json(folder / INDEX, {"format": INDEX_FORMAT, **values}, indent=None)
    # This is a separate file, so that the driver can check rejections without reading a large
    # index.
    write_json(folder / REJECTED, {"kept": len(index.samples), "rejected": rejected})


def read_index(folder: Path) -> Index:
    raw = migrate_index(read_json(folder / INDEX), folder)
    check_format(folder / INDEX, raw.pop("format", None), INDEX_FORMAT)
    raw["samples"] = [Sample(*row) for row in raw["samples"]]
    return Index(**raw)


def read_rejected(folder: Path) -> tuple[int, dict[str, str]]:
    """Return the number of accepted images, and the reason why each other image was rejected."""
    raw = read_json(folder / REJECTED)
    return raw["kept"], raw["rejected"]
