"""This module wraps a trained classifier from any source, together with its preprocessing."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from shapebias.common.errors import UserError, first_line
from shapebias.models.preprocessing import Preprocessing

HALF_PRECISION = 1e-3  # In half precision, probabilities may miss a sum of 1 by this much.


@dataclass(frozen=True)
class GivenModel:
    """This record holds a trained classifier from any source, and what is needed to run it."""

    title: str
    network: Callable[[Tensor], object]  # This maps normalised images to logits.
    preprocessing: Preprocessing
    classes: Sequence[str] | None = None  # The class of each output, if the model states them.
    architecture: str = ""  # This comes from the model itself, since a file's name can mislead.

    @torch.no_grad()
    def logits(self, images: Tensor) -> Tensor:
        """Return the model's logits for a batch of RGB images in 0..1.

        A single output is taken as the logit of the second of two classes. If the outputs are
        probabilities, as after a softmax, their logarithms are returned.
        """
        try:
            # The input must be contiguous, because users' networks may call `view`.
            output = self.network(self.preprocessing.normalisation(images).contiguous())
        except (AssertionError, RuntimeError) as error:
            raise UserError(
                f"{self.title} cannot take images of {images.shape[2]} px: {first_line(error)}"
            ) from error
        output = getattr(output, "logits", output)
        if not isinstance(output, Tensor | np.ndarray) or output.shape[:1] != images.shape[:1]:
            raise UserError(f"{self.title} should return one row of logits for each image.")
        logits = torch.as_tensor(output).float().reshape(len(images), -1)
        if logits.isnan().any():
            raise UserError(f"{self.title} gives NaN instead of logits.")
        if logits.shape[1] == 1:
            return torch.cat([0 * logits, logits], dim=1)
        if logits.min() >= 0 and (logits.sum(dim=1) - 1).abs().max() < HALF_PRECISION:
            return logits.clamp_min(torch.finfo(logits.dtype).tiny).log()
        return logits


def architecture_of(network: object) -> str:
    """Return timm's name for a network, or else the name of its Python class.

    The result is empty for anything that is not a `torch.nn.Module`.
    """
    stated = getattr(network, "pretrained_cfg", {}).get("architecture")
    return str(stated or type(network).__name__) if isinstance(network, nn.Module) else ""


@contextmanager
def evaluation_mode(model: object) -> Iterator[None]:
    """Keep every network that is called in the `with` block in eval mode, until the block ends.

    This includes networks that a plain function calls. In training mode, batch norms would give
    wrong predictions, and would update their statistics from the probe's images.
    """
    modes: dict[nn.Module, bool] = {}

    def switch(module: nn.Module, _: object = None) -> None:
        if module not in modes:
            modes.update({part: part.training for part in module.modules() if part not in modes})
            module.eval()

    try:
        if isinstance(model, nn.Module):
            switch(model)
        with nn.modules.module.register_module_forward_pre_hook(switch):
            yield
    finally:
        for module, training in modes.items():
            module.training = training
