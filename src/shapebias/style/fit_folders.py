"""Decoder training from folders. It never sees a test photo or a held-out painting."""

import json
import time
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path

import torch
from PIL import Image, ImageOps

from shapebias.data.images import UnreadableImage, decode, read_file
from shapebias.data.layouts import find_labelled
from shapebias.data.listing import list_images, without_wrapper
from shapebias.data.split import split_images
from shapebias.devices import describe_device
from shapebias.errors import UserError
from shapebias.style.compact import Encoder, save_decoder
from shapebias.style.fit import Recipe, fit_decoder
from shapebias.style.pictures import PAPER_SHORTER_SIDE, is_held_out


def _load(root: Path, names: Iterable[str]) -> dict[str, Image.Image]:
    images = {}
    for name in names:
        try:
            image = decode(read_file(root / name))
        except UnreadableImage:
            continue
        images[name] = ImageOps.cover(image, (PAPER_SHORTER_SIDE, PAPER_SHORTER_SIDE))
    return images


def load_photos(root: Path, seed: int) -> tuple[list[Image.Image], list[Image.Image]]:
    """The train and val photos of a dataset, split as a study with this seed splits it."""
    labels = find_labelled(root).labels
    ids = dict(zip(labels, without_wrapper(list(labels)), strict=True))
    images = _load(root, labels)
    splits = split_images({ids[name]: labels[name] for name in images}, seed)
    train = [image for name, image in images.items() if splits[ids[name]] == "train"]
    val = [image for name, image in images.items() if splits[ids[name]] == "val"]
    return train, val


def load_paintings(root: Path) -> list[Image.Image]:
    return list(_load(root, (n for n in list_images(root) if not is_held_out(n))).values())


def train_decoder(
    output: Path,
    datasets: Sequence[Path],
    styles: Path,
    encoder: Encoder,
    recipe: Recipe,
    device: torch.device,
) -> None:
    paintings = load_paintings(styles)
    if not paintings:
        raise UserError(f"{styles} has no readable painting besides the held-out tenth.")
    loaded = [load_photos(root, recipe.seed) for root in datasets]
    train = [image for photos, _ in loaded for image in photos]
    val = [image for _, photos in loaded for image in photos]
    print(f"{len(train)} train photos, {len(val)} val photos, {len(paintings)} paintings")
    output.parent.mkdir(parents=True, exist_ok=True)
    started = time.monotonic()
    fitted = fit_decoder(
        encoder, train, val, paintings, recipe, device, lambda line: print(line, flush=True)
    )
    if not fitted.step:
        raise UserError("Decoder training diverged: no validation loss was finite.")
    how_made = asdict(recipe) | {
        "datasets": [root.name for root in datasets],
        "train_photos": len(train),
        "val_photos": len(val),
        "paintings": len(paintings),
        "chosen_step": fitted.step,
        "validation_loss": fitted.validation_loss,
        "minutes": round((time.monotonic() - started) / 60, 1),
        "device": describe_device(device),
    }
    save_decoder(output, fitted.decoder, encoder, json.dumps(how_made))
    print(f"Wrote the decoder of step {fitted.step} to {output}")
