"""Stylizing one shard of a packed dataset."""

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
from shapebias.style.bank import Bank
from shapebias.style.crops import choose_painting, crop_content
from shapebias.style.stylizer import Stylizer

PAIRS = "paintings.json"


def stylize_shard(
    spec: StylizedSpec,
    shard: tuple[int, int],
    packed: Path,
    bank: Bank,
    stylizer: Stylizer,
    folder: Path,
) -> None:
    number, count = shard
    ids = [sample.id for sample in read_index(packed).samples][number::count]
    samples, pool = Shards([packed]), bank.pool()
    paintings = {key: choose_painting(key, pool, spec.seed) for key in ids}

    def load(key: str) -> tuple[str, Image.Image, Tensor]:
        return key, crop_content(samples[key], stylizer.size), bank[paintings[key]]

    made = stylizer.stylize(ordered_map(load, ids), spec.alpha, spec.precision)
    encoded = ordered_map(lambda pair: (pair[0], encode(pair[1], "jpeg")), made)
    write_shard(folder / "images.arrow", track(encoded, len(ids), "Stylized"))
    write_json(folder / PAIRS, paintings)
