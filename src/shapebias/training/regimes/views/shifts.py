"""The views that imitate a domain shift in validation. Training never uses them."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate, max_pool2d


def _negative(images: Tensor) -> Tensor:
    return 1 - images


def _relief(images: Tensor) -> Tensor:
    grey = avg_pool2d(images.mean(dim=1, keepdim=True), 3, 1, 1, count_include_pad=False)
    return (0.5 + 3 * (grey - grey.roll((1, 1), dims=(2, 3)))).clamp(0, 1).expand_as(images)


def _stipple(images: Tensor) -> Tensor:
    grain = torch.rand(images.shape[2:]).to(images.device)
    return (images.mean(dim=1, keepdim=True) > 0.25 + grain / 2).float().expand_as(images)


def _blocks(images: Tensor) -> Tensor:
    return interpolate(interpolate(images, 32, mode="area"), images.shape[2:])


def _daubs(images: Tensor) -> Tensor:
    reach = max(1, images.shape[3] // 64)
    return max_pool2d(images, 2 * reach + 1, stride=1, padding=reach)


SHIFTS = (_negative, _relief, _stipple, _blocks, _daubs)
EVEN_MIX = [(shift, 1 / len(SHIFTS)) for shift in SHIFTS]
