"""Adaptive instance normalisation (Huang and Belongie, 2017), shared by both engines."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

EPSILON = 1e-5


def moments(features: Tensor) -> Tensor:
    """Each channel's mean and deviation, as (N, 2, C)."""
    features = features.float()
    mean = features.mean(dim=(2, 3), keepdim=True)
    count = features.shape[2] * features.shape[3]
    variance = (features - mean).square().sum(dim=(2, 3)) / (count - 1)
    return torch.stack([mean.flatten(1), (variance + EPSILON).sqrt()], dim=1)


def adain(features: Tensor, style: Tensor, alpha: float | Tensor = 1.0) -> Tensor:
    """Move the features' moments a share `alpha` of the way to the style's."""
    own = moments(features)
    mean, std = own[..., None, None].unbind(1)
    new_mean, new_deviation = torch.lerp(own, style, alpha)[..., None, None].unbind(1)
    scale = new_deviation / std
    return torch.addcmul(new_mean - mean * scale, features, scale)


class Engine(nn.Module, ABC):
    """An encoder and a decoder with AdaIN between them, on RGB in 0..1."""

    @abstractmethod
    def encode(self, images: Tensor) -> list[Tensor]:
        """The feature maps at which AdaIN is applied."""

    @abstractmethod
    def levels(self, images: Tensor) -> list[Tensor]:
        """Feature maps from fine to coarse, whose statistics describe a texture."""

    @abstractmethod
    def decode(self, features: list[Tensor]) -> Tensor: ...

    @torch.inference_mode()
    def embed(self, paintings: Tensor) -> Tensor:
        """All that stylization needs of each painting: its row in a style bank."""
        return torch.cat([moments(level) for level in self.encode(paintings)], dim=2)

    @torch.inference_mode()
    def stylize(self, samples: Tensor, styles: Tensor, alpha: float | Tensor = 1.0) -> Tensor:
        levels = self.encode(samples)
        parts = styles.split([level.shape[1] for level in levels], dim=2)
        moved = [adain(level, part, alpha) for level, part in zip(levels, parts, strict=True)]
        # Sizes that are no multiple of the stride come back rounded up.
        return self.decode(moved)[..., : samples.shape[2], : samples.shape[3]].clamp(0, 1)
