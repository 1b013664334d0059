"""A trained classifier, whatever it came from, with how it wants to be fed."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from shapebias.common.errors import UserError, first_line
from shapebias.models.preprocessing import Preprocessing

HALF_PRECISION = 1e-3  # how far such numbers can round a sum of one


@dataclass(frozen=True)
class GivenModel:
    title: str
    network: Callable[[Tensor], object]  # from normalised images to logits
    preprocessing: Preprocessing
    classes: Sequence[str] | None = None  # in the order of its outputs, where it states them
    architecture: str = ""  # as the model itself states it; a file's name is no evidence

    @torch.no_grad()
    def logits(self, images: Tensor) -> Tensor:
        """From RGB in 0..1. A single logit is that of the second of two classes.

        Probabilities, as from a network that ends in a softmax, give their logarithms.
        """
        try:
            # Contiguous, as users' networks may call `view`.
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
    """Return timm's name of a network, or else the name of its class."""
    stated = getattr(network, "pretrained_cfg", {}).get("architecture")
    return str(stated or type(network).__name__) if isinstance(network, nn.Module) else ""


@contextmanager
def evaluation_mode(model: object) -> Iterator[None]:
    """For every network that is called, also behind a function, and only for this long.

    In training mode, batch norms would give wrong answers, and learn from the probe's pictures.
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
