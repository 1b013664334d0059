"""Training a decoder on folders, without their test images and held-out paintings."""

import contextlib
import json
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

import torch
from PIL import Image, ImageOps

from shapebias.common.errors import UserError
from shapebias.common.hardware.devices import describe_device
from shapebias.data.io.images import UnreadableImage, decode
from shapebias.data.io.opening import open_tree
from shapebias.data.io.paintings import paintings_in
from shapebias.data.io.trees import ReadFile
from shapebias.data.sets.reading import read_set
from shapebias.data.sets.relating import RelatedInSet
from shapebias.data.sets.safe_split import Split, safe_split
from shapebias.spec.config.datasets import ImageKeys
from shapebias.spec.specs import SplitSpec
from shapebias.style.compact import Encoder, save_decoder
from shapebias.style.crops import is_held_out
from shapebias.style.fit import Recipe, fit_decoder

SHORTER_SIDE = 256


def _load(files: Iterable[tuple[str, ReadFile]]) -> Iterator[tuple[str, Image.Image]]:
    for name, read in files:
        with contextlib.suppress(UnreadableImage):
            yield name, ImageOps.cover(decode(read()), (SHORTER_SIDE, SHORTER_SIDE))


def load_content_images(
    root: Path, seed: int, mode: str
) -> tuple[list[Image.Image], list[Image.Image]]:
    """Return the training and validation images, split as a study with this seed would."""
    files = read_set(open_tree(root), ImageKeys())
    files.found.keep_copies_together(mode)
    spec = SplitSpec(seed=seed, mode="grouped" if mode == "auto" else mode, group_pattern=None)
    related = RelatedInSet(files.images, ImageKeys(), spec)
    split = safe_split(related, [Split(spec)]) if mode in ("auto", "official") else Split(spec)
    splits, samples = split.apply(related).splits, related.samples
    images = dict(_load(files.read([s.path for s in samples if splits[s.id] != "test"])))
    train, val = ([images[p.path] for p in samples if splits[p.id] == s] for s in ("train", "val"))
    return train, val


def train_decoder(
    output: Path,
    datasets: Sequence[Path],
    split: str,
    styles: Path,
    encoder: Encoder,
    recipe: Recipe,
    device: torch.device,
) -> None:
    tree = open_tree(styles)
    names = [name for name in paintings_in(tree) if not is_held_out(name)]
    paintings = [image for _, image in _load(tree.read(names))]
    if not paintings:
        raise UserError(f"{styles} has no readable painting besides the held-out tenth.")
    loaded = [load_content_images(root, recipe.seed, split) for root in datasets]
    train = [image for images, _ in loaded for image in images]
    val = [image for _, images in loaded for image in images]
    print(f"{len(train)} training images, {len(val)} validation images, {len(paintings)} paintings")
    output.parent.mkdir(parents=True, exist_ok=True)
    started = time.monotonic()
    decoder, step, loss = fit_decoder(encoder, train, val, paintings, recipe, device)
    how_made = asdict(recipe) | {
        "datasets": [root.name for root in datasets],
        "train_photos": len(train),
        "val_photos": len(val),
        "paintings": len(paintings),
        "chosen_step": step,
        "validation_loss": loss,
        "minutes": round((time.monotonic() - started) / 60, 1),
        "device": describe_device(device),
    }
    save_decoder(output, decoder, encoder, json.dumps(how_made))
    print(f"Wrote the decoder of step {step} to {output}")
