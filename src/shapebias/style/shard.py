"""Stylizing one shard of a pack."""

from pathlib import Path

from PIL import Image
from torch import Tensor

from shapebias.common.files import write_json
from shapebias.common.parallel import ordered_map
from shapebias.common.progress import track
from shapebias.data.index import read_index
from shapebias.data.io.images import encode
from shapebias.data.io.shards import Shards, write_shard
from shapebias.spec.specs import StylizedSpec
from shapebias.style.bank import StyleSource
from shapebias.style.crops import choose_painting, crop_content

PAIRS = "paintings.json"


def stylize_shard(
    spec: StylizedSpec, shard: tuple[int, int], packed: Path, source: StyleSource, folder: Path
) -> None:
    """Save the images and their paintings' names. `shard` is a number and the count of shards."""
    number, count = shard
    stylizer, bank = source
    ids = [sample.id for sample in read_index(packed).samples][number::count]
    originals, pool = Shards([packed]), bank.pool()
    paintings = {key: choose_painting(key, pool, spec.seed) for key in ids}

    def load(key: str) -> tuple[str, Image.Image, Tensor]:
        return key, crop_content(originals[key], stylizer.size), bank[paintings[key]]

    stylized = stylizer.stylize(ordered_map(load, ids), spec.alpha, spec.precision)
    encoded = ordered_map(lambda pair: (pair[0], encode(pair[1], "jpeg")), stylized)
    write_shard(folder / "images.arrow", track(encoded, len(ids), "Stylized"))
    write_json(folder / PAIRS, paintings)
