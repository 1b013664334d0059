"""Edits of scale, sharpness and colour, in which the images of two sites often differ."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import interpolate, pad

COLOUR_NOISE = 1e-4  # This variance is added to each channel, so that grey images can be mapped.

Shape = tuple[int, int]  # height and width


class ColourMap(NamedTuple):
    """An affine map of RGB values."""

    matrix: Tensor
    offset: Tensor

    @classmethod
    def between(cls, source: Tensor, target: Tensor) -> "ColourMap":
        """Return the least change that gives the source's pixels the target's mean and covariance.

        This is the linear Monge-Kantorovich map of Pitié and Kokaram (2007).
        """
        (mean, covariance), (new_mean, new_covariance) = map(_moments, (source, target))
        root, inverse_root = _power(covariance, 0.5), _power(covariance, -0.5)
        matrix = inverse_root @ _power(root @ new_covariance @ root, 0.5) @ inverse_root
        return cls(matrix.float(), (new_mean - matrix @ mean).float())

    def inverse(self) -> "ColourMap":
        matrix = self.matrix.inverse()
        return ColourMap(matrix, -matrix @ self.offset)

    def to(self, device: torch.device) -> "ColourMap":
        return ColourMap(self.matrix.to(device), self.offset.to(device))

    def __call__(self, images: Tensor) -> Tensor:
        mixed = torch.einsum("ij,njhw->nihw", self.matrix, images)
        return (mixed + self.offset[:, None, None]).clamp(0, 1)


def _moments(images: Tensor) -> tuple[Tensor, Tensor]:
    pixels = images.transpose(0, 1).flatten(1).double()
    return pixels.mean(dim=1), pixels.cov() + COLOUR_NOISE * torch.eye(3, device=images.device)


def _power(matrix: Tensor, exponent: float) -> Tensor:
    values, vectors = torch.linalg.eigh(matrix)
    power: Tensor = (vectors * values**exponent) @ vectors.T
    return power


@dataclass(frozen=True)
class Edit:
    """A change to a batch of RGB images in 0..1. The default changes nothing."""

    zoom: float = 1  # Things become so many times as large, about the image's centre.
    coarseness: float = 1  # The resolution is divided by this. No edit can raise it.
    colours: ColourMap | None = None

    def __call__(self, images: Tensor, shape: Shape | None = None) -> Tensor:
        """Edit images into `shape`, by default their own. Larger images keep a zoom sharp."""
        height, width = shape or images.shape[2:]
        if self.zoom < 1:
            images = _resized(images, self.zoom * height, self.zoom * width)
            rows, columns = height - images.shape[2], width - images.shape[3]
            margins = (columns // 2, columns - columns // 2, rows // 2, rows - rows // 2)
            # Mirroring would fill the margins with parts of the object.
            images = pad(images, margins, mode="replicate")
        else:
            top, left = (round(side * (1 - 1 / self.zoom) / 2) for side in images.shape[2:])
            centre = images[:, :, top : images.shape[2] - top, left : images.shape[3] - left]
            images = _resized(centre, height, width)
        if self.coarseness > 1:
            small = _resized(images, height / self.coarseness, width / self.coarseness)
            images = _resized(small, height, width)
        return self.colours(images) if self.colours else images

    def inverse(self) -> "Edit":
        colours = self.colours.inverse() if self.colours else None
        return Edit(1 / self.zoom, 1 / self.coarseness, colours)

    def to(self, device: torch.device) -> "Edit":
        return Edit(self.zoom, self.coarseness, self.colours.to(device) if self.colours else None)

    @property
    def changes_images(self) -> bool:
        return self.zoom != 1 or self.coarseness > 1 or self.colours is not None

    def __str__(self) -> str:
        colours = "other colours" if self.colours else "the same colours"
        return f"zoom {self.zoom:g}, coarseness {self.coarseness:g}, {colours}"


def _resized(images: Tensor, height: float, width: float) -> Tensor:
    shape = max(2, round(height)), max(2, round(width))  # PyTorch fails on one pixel of uint8.
    if images.shape[2:] == shape:
        return images
    resized: Tensor = interpolate(images, shape, mode="bilinear", antialias=True)
    return resized
