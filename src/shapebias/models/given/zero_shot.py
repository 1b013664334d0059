"""CLIP as a classifier that needs no training, only the names of the classes."""

import re
from collections.abc import Sequence

import torch

from shapebias.common.errors import UserError, first_few
from shapebias.models.clip import CONFIG, Clip, download_clip, not_words
from shapebias.models.given.model import GivenModel, Network
from shapebias.models.libraries import Timm
from shapebias.models.library_transforms import preprocessing_of
from shapebias.spec.config.given import Given


def is_clip(given: Given) -> bool:
    if given.path:
        return (given.path / CONFIG).exists()
    # In timm's names, a tag with `ft` or `in1k` marks a CLIP that was given a class head.
    name = _repository(given)
    return name.startswith("laion/CLIP-") or bool(re.search(r"_clip_[^.]*\.(?!.*(ft|in1))", name))


def open_clip_model(given: Given, device: torch.device) -> GivenModel:
    opened = Clip(given.path or download_clip(_repository(given)), device)
    clip = opened.net

    def for_classes(names: Sequence[str]) -> Network:
        if codes := not_words(names):
            raise UserError(f"CLIP needs class names that are words, unlike {first_few(codes)}.")
        head = opened.embed_names(names).T
        return lambda x: clip.logit_scale.exp() * clip.encode_image(x, normalize=True) @ head

    note = f"Weights: zero-shot, from each class's name in {len(opened.templates)} prompts"
    preprocessing = preprocessing_of(opened.transform, "open_clip's transform")
    architecture = "" if given.path else _repository(given).partition("/")[2]
    return GivenModel(
        given.model, clip, preprocessing, None, architecture, [note], for_classes=for_classes
    )


def _repository(given: Given) -> str:
    name = given.model.rpartition(":")[2]
    bare = name.removeprefix("timm/")
    if "_clip_" in name and bare in Timm.names():
        return Timm(bare).repository()
    return name if "/" in name else f"timm/{name}"
