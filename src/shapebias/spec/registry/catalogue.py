"""What shapebias can download by name: the paper's datasets and paintings."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Download:
    title: str
    host: Literal["kaggle dataset", "kaggle competition", "url"]
    handle: str
    images: int  # This approximate count fixes the number of shards before the download.
    gigabytes: float  # The approximate size after unpacking.
    file: str | None = None  # The only archive that is needed from a Kaggle competition.
    sha256: str | None = None
    folder: str = "."  # If the download has this folder, only that folder is the dataset.
    classes: int = 0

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
        classes=6,
    ),
    "dvc": Download(
        "Dogs vs. Cats", "kaggle competition", "dogs-vs-cats", 25_000, 0.6, "train.zip", classes=2
    ),
    "dbi": Download(
        "Dog Breed Identification",
        "kaggle competition",
        "dog-breed-identification",
        10_222,
        0.7,
        classes=120,
    ),
    "food101": Download(
        "Food-101",
        "url",
        "http://data.vision.ee.ethz.ch/cvl/food-101.tar.gz",
        101_000,
        5,
        sha256="d97d15e438b7f4498f96086a4f7e2fa42a32f2712e87d3295441b2b6314053a4",
        classes=101,
    ),
}
DICE = ("d4", "d6", "d8", "d10", "d12", "d20")
PAINTINGS = Download(
    "Painter by Numbers", "kaggle competition", "painter-by-numbers", 79_433, 38, "train.zip"
)
