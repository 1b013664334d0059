"""This module opens CLIP as a classifier that needs no training, only the names of the classes."""

import re
from collections.abc import Sequence

import torch
from torch import Tensor

from shapebias.common.errors import UserError, first_few
from shapebias.models.clip import CONFIG, Clip, download_clip, not_words
from shapebias.models.given.model import GivenModel, Network
from shapebias.models.libraries import Timm
from shapebias.models.library_transforms import preprocessing_of
from shapebias.spec.config.given import Given


def is_clip(given: Given) -> bool:
    """Return whether a model is an open_clip folder, or the name of a CLIP with no class head.

    In timm's names, a tag with `ft` or `in1k` marks a CLIP that was fine-tuned as a classifier.
    """
    if given.path:
        return (given.path / CONFIG).exists()
    name = _repository(given)
    return name.startswith("laion/CLIP-") or bool(re.search(r"_clip_[^.]*\.(?!.*(ft|in1))", name))


def open_clip_model(given: Given, device: torch.device) -> GivenModel:
    """Open CLIP, which scores a class by how well an image matches prompts with its name."""
    opened = Clip(given.path or download_clip(_repository(given)), device)
    clip = opened.net

    def for_classes(names: Sequence[str]) -> Network:
        if codes := not_words(names):
            raise UserError(f"CLIP needs class names that are words, unlike {first_few(codes)}.")
        head = opened.embed_names(names).T

        def network(images: Tensor) -> Tensor:
            logits: Tensor = (
                clip.logit_scale.exp() * clip.encode_image(images, normalize=True) @ head
            )
            return logits

        return network

    note = f"Weights: zero-shot, from each class's name in {len(opened.templates)} prompts"
    preprocessing = preprocessing_of(opened.transform, "open_clip's transform")
    architecture = "" if given.path else _repository(given).partition("/")[2]
    return GivenModel(
        given.model, clip, preprocessing, None, architecture, [note], for_classes=for_classes
    )


def _repository(given: Given) -> str:
    name = given.model.rpartition(":")[2]
    if "_clip_" in name and (bare := name.removeprefix("timm/")) in Timm.names():
        return Timm(bare).repository()
    return name if "/" in name else f"timm/{name}"
