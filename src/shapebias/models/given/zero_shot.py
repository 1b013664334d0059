"""This module opens CLIP as a classifier that needs no training, only the names of the classes."""

import re
from collections.abc import Sequence

import torch
from torch import Tensor

from shapebias.common.errors import UserError, first_few, first_line
from shapebias.models import timm_folders
from shapebias.models.given.model import GivenModel, Network
from shapebias.models.library_transforms import preprocessing_of
from shapebias.spec.config.given import Given

CONFIG, WEIGHTS = "open_clip_config.json", "open_clip_model.safetensors"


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
    import open_clip

    folder = given.path or timm_folders.download(_repository(given), CONFIG, [WEIGHTS])
    try:
        clip, transform = open_clip.create_model_from_pretrained(
            f"local-dir:{folder}", device=device
        )
        tokenizer = open_clip.get_tokenizer(f"local-dir:{folder}")
    except Exception as error:  # Missing or unsupported files raise many types of error.
        raise UserError(f"open_clip cannot open {given.model}: {first_line(error)}") from error
    clip.eval()
    templates = open_clip.SIMPLE_IMAGENET_TEMPLATES

    def for_classes(names: Sequence[str]) -> Network:
        if codes := [name for name in names if not re.search(r"[^\W\d_]{2}", name)]:
            raise UserError(f"CLIP needs class names that are words, unlike {first_few(codes)}.")
        words = [name.replace("_", " ") for name in names]
        head = open_clip.build_zero_shot_classifier(
            clip, tokenizer, words, templates, device=device
        )

        def network(images: Tensor) -> Tensor:
            logits: Tensor = (
                clip.logit_scale.exp() * clip.encode_image(images, normalize=True) @ head
            )
            return logits

        return network

    note = f"Weights: zero-shot, from each class's name in {len(templates)} prompts"
    preprocessing = preprocessing_of(transform, "open_clip's transform")
    architecture = "" if given.path else _repository(given).partition("/")[2]
    return GivenModel(
        given.model, clip, preprocessing, None, architecture, [note], for_classes=for_classes
    )


def _repository(given: Given) -> str:
    name = given.model.rpartition(":")[2]
    return name if "/" in name else f"timm/{name}"
