"""This module computes, stores and reads the features that a frozen backbone gives some images."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from shapebias.common.errors import UserError
from shapebias.common.files import check_format
from shapebias.common.hardware.devices import channels_last, inference_batch_size
from shapebias.common.progress import track
from shapebias.data.loading.batches import Subset
from shapebias.models.classifier import Classifier

FORMAT, FILE = 1, "features.safetensors"
# These are the names of the stored tensors. A set of target images has only `TARGET`.
TRAIN, VAL, TARGET = "train", "val", "target"
# Only CLIP has these two: the matrix that takes its features into the space that it shares with
# text, and the class names' embeddings in that space.
PROJECTION, NAMES = "projection", "names"


class Stored(NamedTuple):
    """This holds stored features, with the time that computing them took."""

    tensors: dict[str, Tensor]
    seconds: float


@torch.no_grad()
def embed(model: Classifier, images: Subset, device: torch.device) -> Tensor:
    """Return a row of features for each image, in the images' order and without augmentation."""
    channels_last(model.eval(), device)
    size = inference_batch_size(device)
    batches = track(images.in_order(size, device), -(-len(images.examples) // size), "Embedding")
    # The features of a transformer are a view of all its tokens, which the copy lets go of.
    features = torch.cat(
        [model(batch.to(device).images)[1].to("cpu", copy=True) for batch in batches]
    )
    if not features.isfinite().all():
        raise UserError(f"{model.architecture} gives NaN on some images.")
    return features


def write_features(folder: Path, tensors: Mapping[str, Tensor], seconds: float) -> None:
    about = {"format": str(FORMAT), "seconds": f"{seconds:.2f}"}
    save_file({name: t.cpu().contiguous() for name, t in tensors.items()}, folder / FILE, about)


def read_features(folder: Path) -> Stored:
    with safe_open(folder / FILE, "pt") as file:
        about = file.metadata()
    check_format(folder / FILE, about["format"], FORMAT)
    return Stored(load_file(folder / FILE), float(about["seconds"]))
