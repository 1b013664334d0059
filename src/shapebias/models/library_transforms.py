"""Lets a library's own transform prepare the images for that library's model.

Probes edit an image after it is resized and cropped, but before it is normalised. A library's
transform does all three, so we measure its normalisation on plain colours, and undo that.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from PIL import Image
from torch import Tensor

from shapebias.common.errors import UserError
from shapebias.data.io.images import decode
from shapebias.data.transforms.framing import Framing
from shapebias.data.transforms.tensors import pixels_of, to_images
from shapebias.models.preprocessing import BGR, GREY, RGB, UNSCALED, Normalisation, Preprocessing

Transform = Callable[[Image.Image], Tensor]  # It returns a network's input, of shape (C, H, W).


@dataclass(frozen=True)
class LibraryFraming(Framing):
    """Calls the transform. `crop` and `resampling` approximate it, for use at another size."""

    name: str = ""
    transform: Transform = field(default=pixels_of, compare=False)
    normalisation: Normalisation = UNSCALED

    def image(self, data: bytes) -> Image.Image:
        return to_images(self.normalisation.undo(self.transform(decode(data)))[None])[0]

    def __str__(self) -> str:
        return f"{self.size_text}, by {self.name}"


def preprocessing_of(transform: Transform, name: str, resampling: str = "bicubic") -> Preprocessing:
    """Return the preprocessing that gives exactly the tensors of a library's transform."""
    scaling = _normalisation_of(transform, name)
    shapes = {transform(Image.new("RGB", size)).shape for size in ((90, 60), (60, 90))}
    if len(shapes) > 1:
        raise UserError(f"{name} gives images of different sizes, which cannot form a batch.")
    ((_, height, width),) = shapes
    square, wide = (_share_kept(transform, scaling, height, n * width) for n in (1, 2))
    crop = round(square, 2) if wide < 0.75 * square else None
    own_width = None if width == height else width
    framing = LibraryFraming(height, crop, resampling, own_width, name, transform, scaling)
    return Preprocessing(framing, scaling)


def _normalisation_of(transform: Transform, name: str) -> Normalisation:
    """Measure a transform's mean, std and channel order, by applying it to single-colour images."""

    def output(colour: tuple[int, int, int]) -> Tensor:
        result = transform(Image.new("RGB", (64, 64), colour)).double()
        return result[:, result.shape[1] // 2, result.shape[2] // 2]

    black, colour = output((0, 0, 0)), (200, 90, 30)
    std = 1 / (output((255, 255, 255)) - black)
    for channels in (RGB, BGR) if len(black) == 3 else (GREY,):
        scaling = Normalisation(tuple((-black * std).tolist()), tuple(std.tolist()), channels)
        ours = scaling(torch.tensor(colour).double().view(3, 1, 1) / 255).flatten()
        if ((ours - output(colour)) * std).abs().max() < 1 / 255:
            return scaling
    raise UserError(f"{name} does more to an image's colours than scale each channel.")


def _share_kept(transform: Transform, scaling: Normalisation, height: int, width: int) -> float:
    """Return the share of an image's width that a transform's crop keeps, using a grey gradient."""
    ramp = Image.linear_gradient("L").rotate(90).resize((width, height)).convert("RGB")
    kept = scaling.undo(transform(ramp))[0]
    return float(kept[len(kept) // 2].max() - kept[len(kept) // 2].min())
