"""This module defines `View`, the base class of the training transforms, and the simpler ones."""

import torch
from torch import Tensor
from torch.nn.functional import conv2d, pad
from torchvision.transforms import v2

from shapebias.common.hardware.devices import autocast
from shapebias.spec.specs import RunSpec
from shapebias.style.bank import StyleSource


class View:
    """A `View` transforms a batch of training images. This base class leaves them unchanged.

    Input and output hold RGB values from 0 to 1, with the shape (N, 3, H, W), on any device. A
    subclass must draw its random numbers from PyTorch's CPU generator. That generator is seeded
    before each step, so a run resumes exactly and draws the same numbers on every device.
    """

    def __init__(self, spec: RunSpec, style_source: StyleSource | None) -> None:
        self.spec, self.style_source = spec, style_source

    def __call__(self, images: Tensor) -> Tensor:
        return images


def uniform(images: Tensor, low: float, high: float, *shape: int) -> Tensor:
    """Draw uniform random numbers for each of the N images in a batch.

    The result has the shape (N, *shape), or by default (N, 1, 1, 1).
    """
    drawn = torch.empty(len(images), *(shape or (1, 1, 1))).uniform_(low, high)
    return drawn.to(images.device, non_blocking=True)


class Greyscale(View):
    def __call__(self, images: Tensor) -> Tensor:
        return v2.functional.rgb_to_grayscale(images, 3)


class ColorJitter(View):
    """Apply torchvision's colour jitter, and turn a tenth of the images grey.

    torchvision draws one change for each call. A batch is divided into 16 parts that each get their
    own, because a call for every image would keep a GPU waiting.
    """

    def __call__(self, images: Tensor) -> Tensor:
        augment = v2.Compose([v2.ColorJitter(0.4, 0.4, 0.4, 0.1), v2.RandomGrayscale(0.1)])
        return torch.cat([augment(part) for part in images.chunk(16)])


class TrivialAugment(View):
    """Apply torchvision's TrivialAugment (Müller and Hutter, 2021) to each image separately.

    Given a whole batch, torchvision would apply the same operation to all its images.
    """

    def __call__(self, images: Tensor) -> Tensor:
        augment = v2.TrivialAugmentWide(interpolation=v2.InterpolationMode.BILINEAR)
        return torch.stack([augment(image) for image in images.mul(255).round().byte()]) / 255


class RandomConvolution(View):
    """Blend each image with a copy that went through a random convolution (Xu et al., 2021).

    Each image gets a new filter of size 1, 3, 5 or 7.
    """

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
    """Apply style transfer to each image, with a random painting and a random strength."""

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
