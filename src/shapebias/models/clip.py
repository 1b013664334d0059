"""CLIP with its text encoder, which can embed the names of classes."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import torch
from torch import Tensor

from shapebias.common.errors import UserError, first_line
from shapebias.models import timm_folders
from shapebias.models.weight_files import ZeroWeights

CONFIG, WEIGHTS = "open_clip_config.json", "open_clip_model.safetensors"


def download_clip(repository: str) -> Path:
    return timm_folders.download(repository, CONFIG, [WEIGHTS])


def not_words(names: Iterable[str]) -> list[str]:
    """Return the class names that cannot mean anything to CLIP, such as `3` or `c1`."""
    return [name for name in names if not re.search(r"[^\W\d_]{2}", name)]


class Clip:
    """Both encoders of the CLIP that open_clip saved in a folder."""

    def __init__(self, folder: Path, device: torch.device) -> None:
        import open_clip  # The import is slow, and most models do not need it.

        place, self.device = f"local-dir:{folder}", device
        try:
            with ZeroWeights():
                self.net, self.transform = open_clip.create_model_from_pretrained(place)
            self.tokenizer = open_clip.get_tokenizer(place)
        except Exception as error:  # Missing or unsupported files raise many types of error.
            raise UserError(f"open_clip cannot open {folder}: {first_line(error)}") from error
        self.net.to(device).eval()
        self.templates = open_clip.SIMPLE_IMAGENET_TEMPLATES
        self._build = open_clip.build_zero_shot_classifier

    def embed_names(self, names: Sequence[str]) -> Tensor:
        """Return a row of unit length for each class: its mean embedding over several prompts."""
        words = [name.replace("_", " ") for name in names]
        columns: Tensor = self._build(
            self.net, self.tokenizer, words, self.templates, device=self.device
        )
        return columns.T
