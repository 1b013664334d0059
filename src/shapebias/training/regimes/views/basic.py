"""`View`, and the simpler views."""

import torch
from torch import Tensor
from torch.nn.functional import conv2d, pad
from torchvision.transforms import v2

from shapebias.common.hardware.devices import autocast
from shapebias.spec.specs import RunSpec
from shapebias.style.bank import StyleSource


class View:
    """Transforms RGB images in 0..1, of shape (N, 3, H, W). This base class changes nothing.

    A subclass must draw from PyTorch's CPU generator, so that a run resumes exactly and draws the
    same numbers on every device.
    """

    def __init__(self, spec: RunSpec, style_source: StyleSource | None) -> None:
        self.spec, self.style_source = spec, style_source

    def __call__(self, images: Tensor) -> Tensor:
        return images


def uniform(images: Tensor, low: float, high: float, *shape: int) -> Tensor:
    """Draw numbers of shape (N, *shape) for a batch of N images, by default (N, 1, 1, 1)."""
    drawn = torch.empty(len(images), *(shape or (1, 1, 1))).uniform_(low, high)
    return drawn.to(images.device, non_blocking=True)


class Greyscale(View):
    def __call__(self, images: Tensor) -> Tensor:
        return v2.functional.rgb_to_grayscale(images, 3)


class ColorJitter(View):
    def __call__(self, images: Tensor) -> Tensor:
        augment = v2.Compose([v2.ColorJitter(0.4, 0.4, 0.4, 0.1), v2.RandomGrayscale(0.1)])
        # torchvision draws one change per call, and a call per image would keep a GPU waiting.
        return torch.cat([augment(part) for part in images.chunk(16)])


class TrivialAugment(View):
    def __call__(self, images: Tensor) -> Tensor:
        augment = v2.TrivialAugmentWide(interpolation=v2.InterpolationMode.BILINEAR)
        # Given a batch, torchvision would apply the same operation to all its images.
        return torch.stack([augment(image) for image in images.mul(255).round().byte()]) / 255


class RandomConvolution(View):
    """Blend each image with a random convolution of it, of size 1, 3, 5 or 7 (Xu et al., 2021)."""

    def __call__(self, images: Tensor) -> Tensor:
        count, away = len(images), torch.arange(-3, 4).abs()
        inside = torch.maximum(away[:, None], away) <= torch.randint(4, (count, 1, 1, 1))
        filters = (torch.randn(count, 9, 7, 7) * inside).view(3 * count, 3, 7, 7)
        filters = filters.to(images.device, non_blocking=True)
        padded = pad(images.reshape(1, 3 * count, *images.shape[2:]), (3, 3, 3, 3), mode="reflect")
        made = conv2d(padded, filters, groups=count).reshape(images.shape)
        centred = made - made.mean(dim=(2, 3), keepdim=True)
        scaled = 0.5 + 0.25 * centred / (made.std(dim=(1, 2, 3), keepdim=True) + 1e-5)
        return images.lerp(scaled, uniform(images, 0.5, 1)).clamp(0, 1)


class Stylized(View):
    def __init__(self, spec: RunSpec, style_source: StyleSource | None) -> None:
        assert spec.online
        assert style_source
        self.online, (self.stylizer, self.bank) = spec.online, style_source
        self.pool = self.bank.pool()

    def __call__(self, images: Tensor) -> Tensor:
        drawn = torch.randint(len(self.pool), (len(images),)).tolist()
        styles = torch.stack([self.bank[self.pool[number]] for number in drawn])
        alpha = uniform(images, *self.online.alpha, 1, 1)
        with autocast(images.device, self.online.precision):
            styles = styles.to(images.device, non_blocking=True)
            return self.stylizer.engine.stylize(images, styles, alpha).float()
