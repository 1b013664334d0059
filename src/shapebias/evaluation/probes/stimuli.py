"""A probe's edited images, stored in one Arrow file beside a list that describes them."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from shapebias.common.files import check_format, read_json, write_json
from shapebias.data.io.images import encode
from shapebias.data.io.shards import write_shard
from shapebias.spec.records import ITEMS

ITEMS_FORMAT = 1
CLEAN, CONFLICT = "clean", "conflict"
ALONE = {cue: f"{cue} alone" for cue in ("shape", "texture", "colour", "background")}
# In these conditions an image gets the background of another class, or of another image of its own.
SWAPPED, SAME_CLASS = "swapped background", "background of the same class"

Checks = dict[str, dict[str, dict[str, Any]]]  # The judge's accuracy, by condition and cue.


class Stimulus(NamedTuple):
    """The description of one edited test image."""

    condition: str
    path: str
    unit: str  # The group of the source image.
    label: str
    texture: str = ""  # The class of a second image, which supplied the texture or the background.
    donor: str = ""  # That image's group.

    @property
    def key(self) -> str:
        return f"{self.condition}/{self.path}"


Stimuli = Iterator[tuple[Stimulus, Image.Image]]


def write_stimuli(
    folder: Path, made: Iterable[tuple[Stimulus, Image.Image]], checks: Checks
) -> None:
    """Store the images, and then `checks`, which is filled while they are made."""
    items = []

    def encoded() -> Iterator[tuple[str, bytes]]:
        for item, image in made:
            items.append(item)
            yield item.key, encode(image, "png")

    write_shard(folder / "images.arrow", encoded())
    listed = {"format": ITEMS_FORMAT, "items": items, "checks": checks}
    write_json(folder / ITEMS, listed, indent=None)


def read_stimuli(folder: Path) -> list[Stimulus]:
    raw = read_json(folder / ITEMS)
    check_format(folder / ITEMS, raw.get("format"), ITEMS_FORMAT)
    return [Stimulus(*row) for row in raw["items"]]


def read_checks(folder: Path) -> Checks:
    return dict(read_json(folder / ITEMS)["checks"])
