"""The style bank, which holds all that AdaIN needs of each painting: its style."""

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
OVERSAMPLING = 8  # A huge painting is decoded at no less than this many times the size needed.


class Embedded(NamedTuple):
    moments: dict[str, Tensor]  # Each has the shape (2, channels): means, then stds.
    rejected: dict[str, str]  # The reason for each unusable file.
    digests: dict[str, str]  # The SHA-256 of each file as it was read.


def embed_paintings(tree: Tree, names: Collection[str], stylizer: Stylizer) -> Embedded:
    """Embed the named paintings, except those that are unreadable or too small."""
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
    for position, (name, row) in enumerate(stylizer.embed(filter(None, loaded))):
        # All rows share one tensor, since separate ones would each pin 170 kB of freed heap.
        if position == 0:
            table = row.new_empty(len(names), *row.shape)
        moments[name] = table[position].copy_(row)
    return Embedded(moments, dict(sorted(rejected.items())), digests)


def no_usable_painting(rejected: Mapping[str, str]) -> UserError:
    reasons = first_few(f"{name} ({reason})" for name, reason in rejected.items())
    return UserError(f"There is no usable painting: {reasons}.")


def write_shard(folder: Path, embedded: Embedded) -> None:
    names = sorted(embedded.moments)
    rows = torch.stack([embedded.moments[name] for name in names]) if names else torch.empty(0)
    write_bytes(folder / MOMENTS, save({"moments": rows}))
    lists = {"names": names, "held_out": list(filter(is_held_out, names))}
    write_json(folder / PAINTINGS, {"format": BANK_FORMAT, **lists, "rejected": embedded.rejected})


class Bank:
    """Looks styles up by name. The files are memory-mapped, so a job loads only what it uses."""

    def __init__(self, folders: Iterable[Path]) -> None:
        self._rows: dict[str, tuple[Any, int]] = {}
        rejected: dict[str, str] = {}
        for folder in folders:
            metadata = read_json(folder / PAINTINGS)
            check_format(folder / PAINTINGS, metadata.get("format"), BANK_FORMAT)
            rows = safe_open(folder / MOMENTS, "pt").get_slice("moments")
            self._rows |= {name: (rows, row) for row, name in enumerate(metadata["names"])}
            rejected |= metadata["rejected"]
        if not self._rows:
            raise no_usable_painting(rejected)

    def __getitem__(self, name: str) -> Tensor:
        rows, row = self._rows[name]
        return rows[row]

    def pool(self, held_out: bool = False) -> list[str]:
        """Return the names of the paintings used in training, or of those held out for testing."""
        names = sorted(name for name in self._rows if is_held_out(name) == held_out)
        if not names:
            raise UserError(
                f"A tenth of all paintings, chosen by file name, are held out for testing. That "
                f"includes {'none' if held_out else 'all'} of these: {first_few(self._rows)}. "
                "Add more paintings."
            )
        return names


class StyleSource(NamedTuple):
    stylizer: Stylizer
    bank: Bank
