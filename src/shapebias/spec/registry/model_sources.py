"""Which library provides a model. To add one, add an entry here and a class in `models/`."""

import re
from dataclasses import dataclass

from shapebias.spec.registry.judges import JUDGE, PARTNERS, SECOND_JUDGE

# The paper used these weights, whereas `DEFAULT` changes between torchvision releases.
TORCHVISION_WEIGHTS = "IMAGENET1K_V1"
# timm publishes identical copies of these torchvision weights.
TORCHVISION_IN_TIMM = {"resnet18": "resnet18.tv_in1k", "resnet34": "resnet34.tv_in1k"}
# These names are known to be valid, so a dry run need not import torch to check them.
KNOWN_MODELS = frozenset(
    {"resnet34", "squeezenet1_1", "resnet18.a1_in1k", "resnet50.a1_in1k", JUDGE, SECOND_JUDGE}
    | set(PARTNERS)
    | set(TORCHVISION_IN_TIMM.values())
)
# DINOv2 is the better backbone on much of science, and CLIP where the class names mean something.
DINO, CLIP = DEFAULT_TEACHER = (
    "vit_small_patch14_dinov2.lvd142m",
    "vit_base_patch32_clip_224.openai",
)
TEACHER_SIZE = 224
OPEN_CLIP = "open_clip"  # The publisher of the weights that include CLIP's text encoder.


@dataclass(frozen=True)
class ModelSource:
    names: str  # A model belongs to the first source whose regular expression matches its name.
    library: str  # The library's class, relative to `shapebias.models`.
    publisher: str  # This is hashed into every run's name, so it must never change.
    title: str  # Reports show this text, with the model's name in place of {}.


# A model saved by timm, on the Hub or in a folder, is named by its architecture and `SAVED_TAG`.
TIMM_PREFIXES, SAVED_TAG = ("hf-hub:", "local-dir:"), ".as_saved"
MODEL_SOURCES = (
    ModelSource(f".*{re.escape(SAVED_TAG)}", "libraries:SavedByTimm", "timm", "timm {}"),
    # timm's names have a dot before the tag of their weights, and torchvision's have no dot.
    ModelSource(r".*\..*", "libraries:Timm", "timm", "timm {}"),
    ModelSource(
        r".*",
        "libraries:Torchvision",
        f"torchvision {TORCHVISION_WEIGHTS}",
        f"torchvision {{}} {TORCHVISION_WEIGHTS}",
    ),
)


def source_of(architecture: str) -> ModelSource:
    return next(s for s in MODEL_SOURCES if re.fullmatch(s.names, architecture, re.DOTALL))


def torchvision_name(architecture: str) -> str:
    """Return `resnet34` for timm's copy `resnet34.tv_in1k`, and any other name unchanged."""
    by_timm_name = {timm_name: name for name, timm_name in TORCHVISION_IN_TIMM.items()}
    return by_timm_name.get(architecture, architecture)


def is_clip(architecture: str) -> bool:
    """Return whether a timm name is that of CLIP's image encoder, with no head for classes.

    A tag with `ft` or `in1k` marks a CLIP that was fine-tuned as a classifier.
    """
    return bool(re.match(r"vit_\w*_clip_\w*\.(?!.*(ft|in1|as_saved))", architecture))
