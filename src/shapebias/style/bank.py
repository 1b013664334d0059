"""The style bank: each painting's feature means and deviations, computed once, in shards."""

import hashlib
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from PIL import Image
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor

from shapebias.common.errors import UserError, first_few
from shapebias.common.files import check_format, read_json, write_bytes, write_json
from shapebias.common.hashing import UNREADABLE
from shapebias.common.parallel import ordered_map
from shapebias.common.progress import track
from shapebias.data.io.images import UnreadableImage, decode
from shapebias.data.io.trees import ReadFile, Tree
from shapebias.spec.records import PAINTINGS
from shapebias.style.crops import crop_painting, is_held_out
from shapebias.style.stylizer import Stylizer

BANK_FORMAT = 1
MOMENTS = "moments.safetensors"
# A painting of hundreds of megapixels is decoded smaller, but far above the size that is used.
OVERSAMPLING = 8


class Embedded(NamedTuple):
    moments: dict[str, Tensor]  # by name: (mean or deviation, channel)
    rejected: dict[str, str]
    digests: dict[str, str]  # of each file as it was read


def embed_paintings(tree: Tree, names: Collection[str], stylizer: Stylizer) -> Embedded:
    rejected, digests = {}, dict.fromkeys(names, UNREADABLE)

    def load(file: tuple[str, ReadFile]) -> tuple[str, Image.Image] | None:
        name, read = file
        try:
            data = read()
            digests[name] = hashlib.sha256(data).hexdigest()
            return name, crop_painting(decode(data, OVERSAMPLING * stylizer.size), stylizer.size)
        except UnreadableImage as error:
            rejected[name] = str(error)
            return None

    loaded = track(ordered_map(load, tree.read(names)), len(names), "Paintings")
    moments: dict[str, Tensor] = {}
    for place, (name, row) in enumerate(stylizer.embed(filter(None, loaded))):
        if place == 0:  # one table: rows kept apart would each pin 170 kB of freed heap
            table = row.new_empty(len(names), *row.shape)
        moments[name] = table[place].copy_(row)
    return Embedded(moments, dict(sorted(rejected.items())), digests)


def no_usable_painting(rejected: Mapping[str, str]) -> UserError:
    reasons = first_few(f"{name} ({reason})" for name, reason in rejected.items())
    return UserError(f"There is no usable painting: {reasons}.")


def write_shard(folder: Path, described: Embedded) -> None:
    names = sorted(described.moments)
    rows = torch.stack([described.moments[name] for name in names]) if names else torch.empty(0)
    write_bytes(folder / MOMENTS, save({"moments": rows}))
    about = {"names": names, "held_out": list(filter(is_held_out, names))}
    write_json(folder / PAINTINGS, {"format": BANK_FORMAT, **about, "rejected": described.rejected})


class Bank:
    """All shards through memory maps, so that a job holds only the rows that it uses."""

    def __init__(self, folders: Iterable[Path]) -> None:
        self._rows: dict[str, tuple[Any, int]] = {}
        rejected: dict[str, str] = {}
        for folder in folders:
            about = read_json(folder / PAINTINGS)
            check_format(folder / PAINTINGS, about.get("format"), BANK_FORMAT)
            rows = safe_open(folder / MOMENTS, "pt").get_slice("moments")
            self._rows |= {name: (rows, row) for row, name in enumerate(about["names"])}
            rejected |= about["rejected"]
        if not self._rows:
            raise no_usable_painting(rejected)

    def __getitem__(self, name: str) -> Tensor:
        rows, row = self._rows[name]
        moments: Tensor = rows[row]
        return moments

    def pool(self, held_out: bool = False) -> list[str]:
        """The paintings that a study trains with, or those that it keeps unseen."""
        names = sorted(name for name in self._rows if is_held_out(name) == held_out)
        if not names:
            raise UserError(
                f"A study holds a tenth of all paintings out, by name, and that takes "
                f"{'none' if held_out else 'all'} of these: {first_few(self._rows)}. "
                "Add more paintings."
            )
        return names


class StyleSource(NamedTuple):
    """An engine with the paintings that it can imitate."""

    stylizer: Stylizer
    bank: Bank
