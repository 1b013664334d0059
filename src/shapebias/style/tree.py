"""Stylizing a folder or archive into a new folder of the same structure."""

import os
import posixpath
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from PIL import Image
from torch import Tensor

from shapebias.common.errors import UserError, first_few
from shapebias.common.files import write_bytes
from shapebias.common.parallel import ordered_map
from shapebias.common.progress import track
from shapebias.data.io.images import UnreadableImage, decode, encode
from shapebias.data.io.names import is_image, without_wrapper
from shapebias.data.io.paintings import paintings_in
from shapebias.data.io.trees import ReadFile, Tree
from shapebias.data.sets.reading import Files
from shapebias.style.bank import embed_paintings, no_usable_painting
from shapebias.style.crops import choose_painting, crop_content
from shapebias.style.stylizer import Stylizer

SUFFIXES = {"png": ".png", "jpeg": ".jpg"}
# An uncropped image is resized to within these limits before it is stylized.
MAX_PIXELS, MIN_SIDE = 2_000_000, 32


def check_apart(destination: Path, *inputs: Path) -> None:
    for folder in inputs:
        there, here = destination.resolve(), folder.resolve()
        if there.is_relative_to(here) or here.is_relative_to(there):
            raise UserError(
                f"{destination} overlaps {folder}, so results could replace its images or be "
                "mistaken for them. Choose a folder outside it."
            )


def check_new(targets: Iterable[Path]) -> None:
    if present := [str(path) for path in targets if os.path.lexists(path)]:
        raise UserError(
            f"Nothing was written, as it would replace {first_few(present)}. Choose another "
            "folder, or add --overwrite."
        )


def target_names(names: Sequence[str], file_format: str) -> dict[str, str]:
    """Give each file the format's extension. Clashing names keep the old too: `a.jpg.png`."""
    stems = {name: posixpath.splitext(name)[0] if is_image(name) else name for name in names}
    uses = Counter(stem.casefold() for stem in stems.values())
    targets = {
        name: (stem if uses[stem.casefold()] == 1 else name) + SUFFIXES[file_format]
        for name, stem in stems.items()
    }
    counts = Counter(targets.values())
    if clashes := [name for name, target in targets.items() if counts[target] > 1]:
        raise UserError(f"{first_few(clashes)} would get the same output name. Rename one.")
    return targets


def choose_styles(
    images: Sequence[str], paintings: Tree, stylizer: Stylizer, seed: int
) -> tuple[dict[str, Tensor], dict[str, str]]:
    """Draw a usable painting for each image. Return the styles, and the unusable paintings."""
    waiting = dict(zip(images, without_wrapper(images), strict=True))
    listed = paintings_in(paintings)
    styles: dict[str, Tensor] = {}
    known: dict[str, Tensor] = {}
    rejected: dict[str, str] = {}
    while waiting:
        pool = [name for name in listed if name not in rejected]
        if not pool:
            raise no_usable_painting(rejected)
        drawn = {name: choose_painting(key, pool, seed) for name, key in waiting.items()}
        embedded = embed_paintings(paintings, set(drawn.values()) - known.keys(), stylizer)
        known, rejected = known | embedded.moments, rejected | embedded.rejected
        styles |= {name: known[painting] for name, painting in drawn.items() if painting in known}
        waiting = {name: f"{key} again" for name, key in waiting.items() if name not in styles}
    return styles, rejected


def _working_size(width: int, height: int) -> tuple[int, int]:
    scale = min(1, (MAX_PIXELS / (width * height)) ** 0.5)
    return max(MIN_SIDE, round(scale * width)), max(MIN_SIDE, round(scale * height))


def stylize_tree(
    source: Files,
    targets: dict[str, Path],
    styles: dict[str, Tensor],
    stylizer: Stylizer,
    alpha: float,
    precision: str,
    file_format: str,
    keep_size: bool = False,
) -> dict[str, str]:
    """Write each stylized image to its target, and return why the others could not be read."""
    rejected, sizes = {}, {}

    def load(file: tuple[str, ReadFile]) -> tuple[str, Image.Image, Tensor] | None:
        name, read = file
        try:
            if not keep_size:
                return name, crop_content(read(), stylizer.size), styles[name]
            image = decode(read())
            sizes[name] = image.size
            return name, image.resize(_working_size(*image.size)), styles[name]
        except UnreadableImage as error:
            rejected[name] = str(error)
            return None

    def write(stylized: tuple[str, Image.Image]) -> None:
        name, image = stylized
        write_bytes(targets[name], encode(image.resize(sizes.get(name, image.size)), file_format))

    items = filter(None, ordered_map(load, source.read(targets)))
    stylized = stylizer.stylize(items, alpha, precision, one_size=not keep_size)
    for _ in track(ordered_map(write, stylized), len(targets), "Stylized"):
        pass
    return dict(sorted(rejected.items()))
