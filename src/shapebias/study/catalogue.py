"""What is fetched by name: the paper's datasets, its paintings and published weights."""

from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class Download:
    title: str
    host: Literal["kaggle dataset", "kaggle competition", "url"]
    handle: str
    images: int  # about how many, which fixes the number of shards before anything is fetched
    gigabytes: float  # unpacked, roughly
    file: str | None = None  # the one archive wanted of a competition
    sha256: str | None = None
    folder: str = "."  # of the download, the part that is the dataset

    @property
    def page(self) -> str:
        if self.host == "url":
            return self.handle
        return f"https://www.kaggle.com/{self.host.split()[1]}s/{self.handle}"


DATASETS = {
    # The archive may hold a second copy of everything beside `dice/`.
    "dice": Download(
        "Dice",
        "kaggle dataset",
        "ucffool/dice-d4-d6-d8-d10-d12-d20-images",
        16_000,
        0.8,
        folder="dice",
    ),
    "dvc": Download(
        "Dogs vs. Cats", "kaggle competition", "dogs-vs-cats", 25_000, 0.6, "train.zip"
    ),
    "dbi": Download(
        "Dog Breed Identification", "kaggle competition", "dog-breed-identification", 10_222, 0.7
    ),
    "food101": Download(
        "Food-101",
        "url",
        "http://data.vision.ee.ethz.ch/cvl/food-101.tar.gz",
        101_000,
        5,
        sha256="d97d15e438b7f4498f96086a4f7e2fa42a32f2712e87d3295441b2b6314053a4",
    ),
}
DICE = ("d4", "d6", "d8", "d10", "d12", "d20")
PAINTINGS = Download(
    "Painter by Numbers", "kaggle competition", "painter-by-numbers", 79_433, 38, "train.zip"
)

VGG_ENCODER, VGG_DECODER, COMPACT_DECODER = "vgg-encoder", "vgg-decoder", "compact-decoder"
COMPACT_ENCODER = "resnet18.a1_in1k"
ENGINE_PARTS = {"vgg": (VGG_ENCODER, VGG_DECODER), "compact": (COMPACT_ENCODER, COMPACT_DECODER)}
SHIPPED_DECODER = Path(str(files("shapebias") / "style/weights/compact_decoder.safetensors"))

_ADAIN = "https://github.com/naoto0804/pytorch-AdaIN/releases/download/v0.0.0"
PUBLISHED_WEIGHTS = {
    VGG_ENCODER: (
        f"{_ADAIN}/vgg_normalised.pth",
        "804ca2835ecf7539f0cd2a7ac3c18ce81e6f8468969ae7117ac0c148d286bb4a",
    ),
    VGG_DECODER: (
        f"{_ADAIN}/decoder.pth",
        "379ca41d59f3a37eed3599bbbc2560c19da5c458870a5ffd3a9dd41aa88f9472",
    ),
}
TORCHVISION_WEIGHTS = "IMAGENET1K_V1"  # the paper's; `DEFAULT` changes between releases

PROBES = ("cue_conflict", "suppression", "unseen_styles", "corruptions", "separability")

# Names that need no check, which spares a dry run from importing torch.
KNOWN_MODELS = frozenset({"resnet34", "squeezenet1_1", "resnet18.a1_in1k", "resnet50.a1_in1k"})


def is_timm(architecture: str) -> bool:
    """timm's names carry the tag of their weights after a dot; torchvision's have none."""
    return "." in architecture
