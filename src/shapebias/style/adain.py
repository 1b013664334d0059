"""Style transfer by adaptive instance normalisation, or AdaIN (Huang and Belongie, 2017)."""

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
    """Move each channel's mean and std a share `alpha` of the way to those of a style."""
    own = moments(features)
    mean, std = own[..., None, None].unbind(1)
    new_mean, new_std = torch.lerp(own, style, alpha)[..., None, None].unbind(1)
    scale = new_std / std
    return torch.addcmul(new_mean - mean * scale, features, scale)


class Engine(nn.Module, ABC):
    """An encoder, AdaIN and a decoder, from RGB images in 0..1 to the same."""

    @abstractmethod
    def encode(self, images: Tensor) -> list[Tensor]:
        """Return the encoder's feature maps at which AdaIN is applied."""

    @abstractmethod
    def decode(self, features: list[Tensor]) -> Tensor:
        """Return the images for these feature maps."""

    @torch.inference_mode()
    def embed(self, paintings: Tensor) -> Tensor:
        """Return each painting's style: the means and stds of its features."""
        return torch.cat([moments(level) for level in self.encode(paintings)], dim=2)

    @torch.inference_mode()
    def stylize(self, images: Tensor, styles: Tensor, alpha: float | Tensor = 1.0) -> Tensor:
        levels = self.encode(images)
        parts = styles.split([level.shape[1] for level in levels], dim=2)
        moved = [adain(level, part, alpha) for level, part in zip(levels, parts, strict=True)]
        # The decoder rounds sizes up to a multiple of its stride, so crop the excess.
        return self.decode(moved)[..., : images.shape[2], : images.shape[3]].clamp(0, 1)
