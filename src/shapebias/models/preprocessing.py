"""How images are preprocessed for a model from any source."""

from dataclasses import dataclass, replace

from torch import Tensor

from shapebias.data.io.depth import rescaled
from shapebias.data.transforms.colour import LUMA
from shapebias.data.transforms.framing import CROPS, Framing
from shapebias.spec.config.given import InputOptions
from shapebias.spec.specs import PLAIN, Conversion

SIZE, FRAMING, NORMALISATION, CHANNELS = "size", "framing", "normalisation", "channels"
GUESSED = frozenset({SIZE, FRAMING, NORMALISATION, CHANNELS})
RGB, BGR, GREY = "rgb", "bgr", "grey"


@dataclass(frozen=True)
class Normalisation:
    """Turns RGB in 0..1 into a network's input, by ordering and standardising the channels."""

    mean: tuple[float, ...]
    std: tuple[float, ...]
    channels: str = RGB

    def __call__(self, images: Tensor) -> Tensor:
        mean, std = (images.new_tensor(values).view(-1, 1, 1) for values in (self.mean, self.std))
        if self.channels == GREY:
            grey = (images * images.new_tensor(LUMA).view(3, 1, 1)).sum(dim=-3, keepdim=True)
            return (grey - mean.mean()) / std.mean()
        return ((images.flip(-3) if self.channels == BGR else images) - mean) / std

    def undo(self, inputs: Tensor) -> Tensor:
        """Return the RGB image in 0..1 that gives this network input, of shape (C, H, W)."""
        mean, std = (inputs.new_tensor(values).view(-1, 1, 1) for values in (self.mean, self.std))
        image = (inputs * std + mean).expand(3, -1, -1)
        return image.flip(0) if self.channels == BGR else image


IMAGENET = Normalisation((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
UNSCALED = Normalisation((0, 0, 0), (1, 1, 1))
BYTES = Normalisation((0, 0, 0), (0.00392157,) * 3)  # It gives pixels from 0 to 255.


@dataclass(frozen=True)
class Preprocessing:
    """How an image file is resized, cropped and normalised for a model."""

    framing: Framing
    normalisation: Normalisation
    assumed: frozenset[str] = frozenset()  # The parts that neither the model nor the user stated.
    conversion: Conversion = PLAIN  # It turns 16-bit files, stacks and scans into 8-bit RGB.

    def with_options(self, options: InputOptions) -> "Preprocessing":
        """Return a copy in which the user's options override the model's own preprocessing."""
        framing, scaling, assumed = self.framing, self.normalisation, self.assumed
        if options.framing or options.size not in (None, framing.size):
            crop = CROPS[options.framing] if options.framing else framing.crop
            width = None if options.size else framing.width
            framing = Framing(options.size or framing.size, crop, framing.resampling, width)
        assumed -= {part for part in (SIZE, FRAMING) if getattr(options, part)}
        if options.mean or options.std:
            mean, std = options.mean or scaling.mean, options.std or scaling.std
            scaling, assumed = replace(scaling, mean=mean, std=std), assumed - {NORMALISATION}
        if options.channels:
            scaling, assumed = replace(scaling, channels=options.channels), assumed - {CHANNELS}
        return Preprocessing(framing, scaling, assumed, self.conversion)

    def where_assumed(self, options: InputOptions) -> "Preprocessing":
        """Return a copy in which the user's options override only the parts that were assumed."""
        wanted = set(self.assumed)
        if NORMALISATION in wanted:
            wanted |= {"mean", "std"}
        return self.with_options(InputOptions(**options.model_dump(include=wanted)))

    def in_grey(self) -> "Preprocessing":
        scaling = replace(self.normalisation, channels=GREY)
        return replace(self, normalisation=scaling, assumed=self.assumed - {CHANNELS})

    def pixels(self, data: bytes) -> Tensor:
        """Decode an image file, and resize and crop it to a uint8 tensor (3, height, width)."""
        return self.framing(rescaled(data, self.conversion))

    def lines(self) -> list[str]:
        scaling = self.normalisation
        mean, std = (" ".join(f"{v:z.4g}" for v in each) for each in (scaling.mean, scaling.std))
        parts = {
            FRAMING: str(self.framing),
            NORMALISATION: f"mean {mean}, std {std}",
            CHANNELS: scaling.channels,
        }
        return [
            f"{name.title()}: {text}{' (assumed)' if name in self.assumed else ''}"
            for name, text in parts.items()
        ]
