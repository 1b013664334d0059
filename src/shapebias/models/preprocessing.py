"""This module describes how images are preprocessed for a model from any source."""

from dataclasses import dataclass, replace

from torch import Tensor

from shapebias.data.io.depth import rescaled
from shapebias.data.transforms.framing import Framing
from shapebias.spec.config.given import InputOptions
from shapebias.spec.constants import USUAL_CROP

FRAMING, NORMALISATION = "framing", "normalisation"
GUESSED = frozenset({FRAMING, NORMALISATION})


@dataclass(frozen=True)
class Normalisation:
    """A network's input is RGB in 0..1, minus `mean` and divided by `std`, for each channel."""

    mean: tuple[float, ...]
    std: tuple[float, ...]

    def __call__(self, images: Tensor) -> Tensor:
        mean, std = (images.new_tensor(values).view(3, 1, 1) for values in (self.mean, self.std))
        return (images - mean) / std


IMAGENET = Normalisation((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
UNSCALED = Normalisation((0, 0, 0), (1, 1, 1))


@dataclass(frozen=True)
class Preprocessing:
    """This record says how an image file is resized, cropped and normalised for a model."""

    framing: Framing
    normalisation: Normalisation
    assumed: frozenset[str] = frozenset()  # The parts that neither the model nor the user stated.
    white_level: int | None = None  # The value in a 16-bit file that counts as white.

    def with_options(self, options: InputOptions) -> "Preprocessing":
        """Return a copy in which the user's options override the model's own preprocessing."""
        framing, scaling, assumed = self.framing, self.normalisation, self.assumed
        if options.framing:
            framing = replace(framing, crop=USUAL_CROP if options.framing == "crop" else None)
            assumed -= {FRAMING}
        if options.mean or options.std:
            scaling = Normalisation(options.mean or scaling.mean, options.std or scaling.std)
            assumed -= {NORMALISATION}
        framing = replace(framing, size=options.size or framing.size)
        return Preprocessing(framing, scaling, assumed, self.white_level)

    def pixels(self, data: bytes) -> Tensor:
        """Decode an image file and make it square, as a uint8 tensor of shape (3, size, size)."""
        return self.framing(rescaled(data, self.white_level))

    def lines(self) -> list[str]:
        """Describe the framing and the normalisation in one line each, for the user to check."""
        scaling = self.normalisation
        mean, std = (" ".join(f"{v:g}" for v in values) for values in (scaling.mean, scaling.std))
        parts = {FRAMING: str(self.framing), NORMALISATION: f"mean {mean}, std {std}"}
        return [
            f"{name.title()}: {text}" + " (assumed)" * (name in self.assumed)
            for name, text in parts.items()
        ]
