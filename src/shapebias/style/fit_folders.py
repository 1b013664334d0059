"""This module trains the style transfer decoder on folders of images and paintings.

Test images and held-out paintings are never used for that training.
"""

import contextlib
import json
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

import torch
from PIL import Image, ImageOps

from shapebias.common.errors import UserError
from shapebias.common.hardware.devices import describe_device
from shapebias.data.io.images import UnreadableImage, decode, pixel_digest
from shapebias.data.io.opening import open_tree
from shapebias.data.io.paintings import paintings_in
from shapebias.data.io.survey import scaled_to_8_bits
from shapebias.data.io.trees import Tree
from shapebias.data.layouts.recognise import find_labelled
from shapebias.data.splits.partition import partition, with_groups
from shapebias.data.splits.related import Related
from shapebias.data.splits.safe_split import safe_split
from shapebias.data.splits.thumbnails import readable, thumbnails_of
from shapebias.spec.specs import SplitSpec
from shapebias.style.compact import Encoder, save_decoder
from shapebias.style.crops import PAPER_SHORTER_SIDE, is_held_out
from shapebias.style.fit import Recipe, fit_decoder


def _load(tree: Tree, names: Collection[str]) -> Iterator[tuple[str, str, Image.Image]]:
    """Yield each readable image's name, the hash of its pixels, and a resized copy."""
    for name, read in tree.read(names):
        with contextlib.suppress(UnreadableImage):
            image = decode(read())
            small = ImageOps.cover(image, (PAPER_SHORTER_SIDE, PAPER_SHORTER_SIDE))
            yield name, pixel_digest(image), small


def load_content_images(
    root: Path, seed: int, mode: str
) -> tuple[list[Image.Image], list[Image.Image]]:
    """Return a dataset's training and validation images, for training the style transfer decoder.

    The images are split in the same way as when classifiers are trained with this seed.
    """
    tree = open_tree(root)
    found, (tree, _) = find_labelled(tree), scaled_to_8_bits(tree)
    found.keep_copies_together(mode)
    digests, images = dict.fromkeys(found.labels, ""), {}
    for name, pixels, image in _load(tree, found.labels):
        digests[name], images[name] = pixels, image
    samples = [sample for sample in found.samples(digests) if sample.path in images]
    spec = SplitSpec(seed=seed, mode="grouped" if mode == "auto" else mode, group_pattern=None)
    if mode == "auto":
        thumbnails = dict(thumbnails_of(tree.read(images), len(images)))
        grouped = with_groups(sorted(samples), spec, found.subjects)
        splits = safe_split(
            samples,
            Related(readable(grouped, lambda sample: thumbnails.get(sample.path))),
            [spec],
            {},
        ).splits
    else:
        splits = partition(samples, spec).splits
    train, val = ([images[p.path] for p in samples if splits[p.id] == s] for s in ("train", "val"))
    return train, val


def load_paintings(root: Path) -> list[Image.Image]:
    """Return the readable paintings in a folder, except those that are held out for testing."""
    tree = open_tree(root)
    names = [name for name in paintings_in(tree) if not is_held_out(name)]
    return [image for *_, image in _load(tree, names)]


def train_decoder(
    output: Path,
    datasets: Sequence[Path],
    split: str,
    styles: Path,
    encoder: Encoder,
    recipe: Recipe,
    device: torch.device,
) -> None:
    """Train the decoder of the `compact` style transfer network, and save it with its settings."""
    paintings = load_paintings(styles)
    if not paintings:
        raise UserError(f"{styles} has no readable painting besides the held-out tenth.")
    loaded = [load_content_images(root, recipe.seed, split) for root in datasets]
    train = [image for images, _ in loaded for image in images]
    val = [image for _, images in loaded for image in images]
    print(f"{len(train)} training images, {len(val)} validation images, {len(paintings)} paintings")
    output.parent.mkdir(parents=True, exist_ok=True)
    started = time.monotonic()
    fitted = fit_decoder(encoder, train, val, paintings, recipe, device)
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
