"""A trained classifier from any source, with its preprocessing and class names."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from shapebias.common.errors import UserError, first_line
from shapebias.models.preprocessing import Preprocessing

HALF_PRECISION = 1e-2  # In half precision, probabilities may miss a sum of 1 by this much.
# Among several named outputs, the class scores are the one whose name has the first of these words.
# An auxiliary head or a feature vector is taken only if there is nothing else.
SCORE_WORDS = ("logit", "prob", "score", "softmax", "pred")
OTHER_OUTPUTS = re.compile(r"(?i)aux|dist|feat|embed|hidden")

Network = Callable[[Tensor], object]


@dataclass(frozen=True)
class GivenModel:
    title: str
    network: Network  # This maps normalised images to class scores.
    preprocessing: Preprocessing
    classes: Sequence[str] | None = None  # The class of each output, if the model states them.
    architecture: str = ""  # This comes from the model itself, since a file's name can mislead.
    notes: Sequence[str] = ()  # These lines tell the user, for example, which weights were used.
    gives_probability: bool = False  # Whether a single output is a probability instead of a logit.
    is_own_run: bool = False  # Whether shapebias trained it, so that its classes are certain.
    is_callable: bool = False  # Whether the network is the user's code, promised pixels in 0..1.
    # A zero-shot model has no classes of its own. This returns its network for a list of names.
    for_classes: Callable[[Sequence[str]], Network] | None = None

    def trial_images(self) -> Tensor:
        """Return seeded patches of colour, since a model may fail on an image of one colour."""
        coarse = torch.rand(4, 3, 6, 6, generator=torch.Generator().manual_seed(0))
        return interpolate(coarse, self.preprocessing.framing.shape, mode="bilinear")

    @torch.no_grad()
    def scores(self, images: Tensor) -> Tensor:
        """Return the model's outputs for a batch of RGB images in 0..1, as one row for each."""
        # The input must be contiguous, because users' networks may call `view`.
        inputs = self.preprocessing.normalisation(images).contiguous()
        try:
            output = _class_scores(self.network(inputs))
        except Exception as error:  # A user's network can raise any type of error.
            if len(images) > 1:  # An exported network may take only one image at a time.
                return torch.cat([self.scores(image[None]) for image in images])
            size = self.preprocessing.framing.size_text
            raise UserError(
                f"{self.title} fails on an image of {size}: {first_line(error)}"
            ) from error
        if output is None or (len(images) > 1 and output.shape[:1] != images.shape[:1]):
            raise UserError(f"{self.title} should return one row of logits for each image.")
        if output.isnan().any():
            raise UserError(f"{self.title} gives NaN instead of logits.")
        return output.float().reshape(len(images), -1)

    def logits(self, images: Tensor) -> Tensor:
        """Return logits, also from probabilities. A single output scores the second class."""
        scores = self.scores(images)
        if scores.shape[1] == 1:
            scores = scores.logit(eps=1e-7) if self.gives_probability else scores
            return torch.cat([0 * scores, scores], dim=1)
        if scores.min() >= 0 and (scores.sum(dim=1) - 1).abs().max() < HALF_PRECISION:
            return scores.clamp_min(torch.finfo(scores.dtype).tiny).log()
        return scores


def _class_scores(output: object) -> Tensor | None:
    """Pick the class scores out of a network's outputs, ignoring any output of predicted labels."""
    output = getattr(output, "logits", output)
    if isinstance(output, Mapping):
        output = [output[name] for name in sorted(output, key=_unlikeliness)]
    if isinstance(output, tuple | list):
        found = [part for part in map(_class_scores, output) if part is not None]
        # One number for each image is a score only if the network has no wider output.
        return max(found, key=lambda part: part.shape[1:].numel() > 1, default=None)
    if isinstance(output, np.ndarray) and output.dtype.kind == "f":
        return torch.tensor(output)
    return output if isinstance(output, Tensor) and output.is_floating_point() else None


def _unlikeliness(name: object) -> tuple[bool, int]:
    words = (n for n, word in enumerate(SCORE_WORDS) if word in str(name).lower())
    return bool(OTHER_OUTPUTS.search(str(name))), next(words, len(SCORE_WORDS))


def optional_library(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise UserError(
            f"This model needs {module}. Install that package, or shapebias's extra `{extra}`."
        ) from error


def architecture_of(network: object) -> str:
    """Name the timm or torchvision network in a module, or else the module's own class."""
    if not isinstance(network, nn.Module):
        return ""
    for part in network.modules():
        if name := getattr(part, "pretrained_cfg", {}).get("architecture"):
            return str(name)
        if type(part).__module__.startswith("torchvision.models"):
            return type(part).__name__
    return type(network).__name__


@contextmanager
def evaluation_mode(model: object) -> Iterator[None]:
    """Keep each network that the block calls in eval mode, even inside a plain function.

    In training mode, batch norms would predict wrongly, and learn from the test images.
    """
    modes: dict[nn.Module, bool] = {}

    def switch(module: nn.Module, _: object = None) -> None:
        if module not in modes:
            modes.update({part: part.training for part in module.modules() if part not in modes})
            for part in module.modules():  # A module from `torch.export` refuses `eval()`.
                part.training = False

    try:
        if isinstance(model, nn.Module):
            switch(model)
        with nn.modules.module.register_module_forward_pre_hook(switch):
            yield
    finally:
        for module, training in modes.items():
            module.training = training
