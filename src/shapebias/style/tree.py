"""Stylizing a tree of image files into another."""

import posixpath
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from PIL import Image
from torch import Tensor

from shapebias.data.images import UnreadableImage, decode, encode
from shapebias.data.names import is_image, without_wrapper
from shapebias.data.trees import Loader, Tree
from shapebias.errors import UserError, some
from shapebias.files import write_bytes
from shapebias.parallel import ordered_map
from shapebias.progress import track
from shapebias.style.bank import Bank
from shapebias.style.pictures import choose_painting, crop_photo
from shapebias.style.stylizer import Stylizer

SUFFIXES = {"png": ".png", "jpeg": ".jpg"}


def check_apart(destination: Path, *inputs: Path) -> None:
    for folder in inputs:
        there, here = destination.resolve(), folder.resolve()
        if there.is_relative_to(here) or here.is_relative_to(there):
            raise UserError(
                f"{destination} overlaps {folder}, so results could replace or pass for its "
                "images. Choose a folder outside it."
            )


def target_names(names: Sequence[str], file_format: str) -> dict[str, str]:
    """Stems are kept. `a.jpg` and `a.png` become `a.jpg.png` and `a.png.png`."""
    stems = {name: posixpath.splitext(name)[0] if is_image(name) else name for name in names}
    uses = Counter(stem.casefold() for stem in stems.values())
    targets = {
        name: (stem if uses[stem.casefold()] == 1 else name) + SUFFIXES[file_format]
        for name, stem in stems.items()
    }
    counts = Counter(targets.values())
    if clashes := [name for name, target in targets.items() if counts[target] > 1]:
        raise UserError(f"{some(clashes)} would get one name. Rename one of them.")
    return targets


def stylize_tree(
    source: Tree,
    targets: dict[str, Path],
    bank: Bank,
    stylizer: Stylizer,
    alpha: float,
    file_format: str,
    seed: int,
) -> dict[str, str]:
    """Write each source image's target. Return the unreadable ones, with reasons."""
    ids = dict(zip(targets, without_wrapper(list(targets)), strict=True))
    rejected = {}

    def load(file: tuple[str, Loader]) -> tuple[str, Image.Image, Tensor] | None:
        name, read = file
        try:
            photo = crop_photo(decode(read()), stylizer.size)
        except UnreadableImage as error:
            rejected[name] = str(error)
            return None
        return name, photo, bank.moments[choose_painting(ids[name], len(bank.names), seed)]

    def write(made: tuple[str, Image.Image]) -> None:
        write_bytes(targets[made[0]], encode(made[1], file_format))

    made = stylizer.stylize(filter(None, ordered_map(load, source.read(targets))), alpha)
    for _ in track(ordered_map(write, made), len(targets), "Stylized"):
        pass
    return dict(sorted(rejected.items()))
