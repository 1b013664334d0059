"""This module implements style transfer by adaptive instance normalisation (AdaIN).

The method is that of Huang and Belongie (2017). Both style transfer networks, `vgg` and `compact`,
build on it.
"""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

EPSILON = 1e-5


def moments(features: Tensor) -> Tensor:
    """Return the mean and standard deviation of each feature channel, with the shape (N, 2, C)."""
    features = features.float()
    mean = features.mean(dim=(2, 3), keepdim=True)
    count = features.shape[2] * features.shape[3]
    variance = (features - mean).square().sum(dim=(2, 3)) / (count - 1)
    return torch.stack([mean.flatten(1), (variance + EPSILON).sqrt()], dim=1)


def adain(features: Tensor, style: Tensor, alpha: float | Tensor = 1.0) -> Tensor:
    """Shift each feature channel's mean and standard deviation towards those of a style image.

    `alpha` sets how far they move, from 0 (not at all) to 1 (all the way).
    """
    own = moments(features)
    mean, std = own[..., None, None].unbind(1)
    new_mean, new_std = torch.lerp(own, style, alpha)[..., None, None].unbind(1)
    scale = new_std / std
    return torch.addcmul(new_mean - mean * scale, features, scale)


class Engine(nn.Module, ABC):
    """An `Engine` is a style transfer network, made of an encoder, AdaIN and a decoder.

    Its input and output are RGB images with values from 0 to 1.
    """

    @abstractmethod
    def encode(self, images: Tensor) -> list[Tensor]:
        """Return the encoder's feature maps at which AdaIN is applied."""

    @abstractmethod
    def decode(self, features: list[Tensor]) -> Tensor:
        """Return the RGB images that the decoder makes from the encoder's feature maps."""

    @torch.inference_mode()
    def embed(self, paintings: Tensor) -> Tensor:
        """Return each painting's style embedding: its features' means and standard deviations."""
        return torch.cat([moments(level) for level in self.encode(paintings)], dim=2)

    @torch.inference_mode()
    def stylize(self, images: Tensor, styles: Tensor, alpha: float | Tensor = 1.0) -> Tensor:
        """Stylize each image with its style embedding in `styles`, at the strength `alpha`."""
        levels = self.encode(images)
        parts = styles.split([level.shape[1] for level in levels], dim=2)
        moved = [adain(level, part, alpha) for level, part in zip(levels, parts, strict=True)]
        # The decoder rounds sizes up to a multiple of its stride, so crop the excess.
        return self.decode(moved)[..., : images.shape[2], : images.shape[3]].clamp(0, 1)
