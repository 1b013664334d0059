"""The index of a packed dataset. It holds no split, so that all splits share the shards."""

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
    layout: str
    samples: list[Sample]  # in order of id
    similar: list[list[int]]  # positions of near-identical pairs
    orphans: dict[str, str]
    skipped: list[str]
    turned: list[list[int]]  # positions of flipped or turned copies
    kept: dict[str, str]  # by id, the splits that an earlier manifest settles
    # The duplicates and sequences that the study keeps together. They are not stored in the entry.
    groups: list[list[str]] = field(default_factory=list)

    @cached_property
    def classes(self) -> list[str]:
        return sorted({sample.label for sample in self.samples})

    def partition(self, spec: SplitSpec) -> Partition:
        twins = {"similar": self.similar, "copies": self.similar + self.turned}.get(spec.mode, [])
        pairs = [(self.samples[a].id, self.samples[b].id) for a, b in twins]
        if spec.found_groups:
            if spec.found_groups != digest_of_groups(self.groups):
                raise ValueError("This split needs the groups that its study found.")
            ids = {sample.id for sample in self.samples}
            pairs += pairs_in(own for g in self.groups if (own := [key for key in g if key in ids]))
        return partition(self.samples, spec, pairs, self.kept)

    def samples_in(self, split: str, spec: SplitSpec) -> list[Sample]:
        splits = self.partition(spec).splits
        return [sample for sample in self.samples if splits[sample.id] == split]


def write_index(folder: Path, index: Index, rejected: dict[str, str]) -> None:
    values = {f.name: getattr(index, f.name) for f in fields(index) if f.name != "groups"}
    write_json(folder / INDEX, {"format": INDEX_FORMAT, **values}, indent=None)
    # Apart, so that the driver can check them without reading a large index.
    write_json(folder / REJECTED, {"kept": len(index.samples), "rejected": rejected})


def read_index(folder: Path) -> Index:
    raw = migrate_index(read_json(folder / INDEX), folder)
    check_format(folder / INDEX, raw.pop("format", None), INDEX_FORMAT)
    raw["samples"] = [Sample(*row) for row in raw["samples"]]
    return Index(**raw)


def read_rejected(folder: Path) -> tuple[int, dict[str, str]]:
    """How many images were kept, and why each other one was not."""
    raw = read_json(folder / REJECTED)
    return raw["kept"], raw["rejected"]
