"""The style bank: each painting's feature means and deviations, computed once."""

import hashlib
import logging
from dataclasses import dataclass
from pathlib import Path

import torch
from PIL import Image
from safetensors.torch import load_file, save
from torch import Tensor

from shapebias.data.images import UnreadableImage, decode
from shapebias.data.trees import Loader, Tree
from shapebias.errors import UserError, some
from shapebias.files import check_format, read_json, write_bytes, write_json
from shapebias.hashing import UNREADABLE
from shapebias.parallel import ordered_map
from shapebias.progress import track
from shapebias.style.pictures import crop_painting, is_held_out
from shapebias.style.stylizer import Stylizer

BANK_FORMAT = 1
MOMENTS, PAINTINGS = "moments.safetensors", "paintings.json"
# A painting of hundreds of megapixels is decoded smaller, but far above the size that is used.
DECODED_SIDES = 8

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Bank:
    names: list[str]  # sorted
    moments: Tensor  # (painting, mean or deviation, channel)
    rejected: dict[str, str]

    def pool(self) -> list[int]:
        """The rows that a study stylizes with."""
        rows = [row for row, name in enumerate(self.names) if not is_held_out(name)]
        if not rows:
            raise UserError(
                f"A study holds a tenth of all paintings out, by name, and that takes all of "
                f"these: {some(self.names)}. Add more paintings."
            )
        return rows


def build_bank(tree: Tree, stylizer: Stylizer) -> tuple[Bank, dict[str, str]]:
    """The bank, and the digest of each file as it was read."""
    rejected, digests = {}, dict.fromkeys(tree.images, UNREADABLE)

    def load(file: tuple[str, Loader]) -> tuple[str, Image.Image] | None:
        name, read = file
        try:
            data = read()
            digests[name] = hashlib.sha256(data).hexdigest()
            return name, crop_painting(decode(data, DECODED_SIDES * stylizer.size), stylizer.size)
        except UnreadableImage as error:
            rejected[name] = str(error)
            return None

    loaded = track(ordered_map(load, tree.read(digests)), len(digests), "Paintings")
    rows = dict(sorted(stylizer.describe(filter(None, loaded)), key=lambda row: row[0]))
    reasons = some(f"{name} ({reason})" for name, reason in rejected.items())
    if not rows:
        raise UserError(f"{tree.root} has no usable painting: {reasons}.")
    log.info("%d paintings%s", len(rows), f"; left out: {reasons}" if rejected else "")
    return Bank(
        list(rows), torch.stack(list(rows.values())), dict(sorted(rejected.items()))
    ), digests


def write_bank(folder: Path, bank: Bank) -> None:
    write_bytes(folder / MOMENTS, save({"moments": bank.moments}))
    held_out = [name for name in bank.names if is_held_out(name)]
    about = {"names": bank.names, "held_out": held_out, "rejected": bank.rejected}
    write_json(folder / PAINTINGS, {"format": BANK_FORMAT, **about})


def read_bank(folder: Path) -> Bank:
    about = read_json(folder / PAINTINGS)
    check_format(folder / PAINTINGS, about.get("format"), BANK_FORMAT)
    return Bank(about["names"], load_file(folder / MOMENTS)["moments"], about["rejected"])
