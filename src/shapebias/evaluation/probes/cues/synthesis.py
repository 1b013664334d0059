"""Synthesises a donor's texture on another image's shape, after Gatys et al. (2016).

We start from the shape alone, and optimise its pixels until the Gram matrices of its feature maps
match the donor's. Such a texture is easiest to recognise for the synthesis network's own family, so
we alternate between two networks. There is no content loss: the shape survives only because there
are few steps. benchmarks/calibrate.py tests the constants.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from timm.models import DenseNet, FeatureListNet
from torch import Tensor
from torch.nn.functional import interpolate, normalize, pad

from shapebias.common.errors import UserError
from shapebias.models.classifier import Classifier
from shapebias.spec.registry.judges import JUDGE

SIZE = 224  # Smaller images are enlarged for synthesis, so that all textures are equally fine.
DONOR_MARGIN = 0.2  # Cropped from each side, since the object is usually near the centre.
SHAPE_CONTRAST = 0.7  # The shape starts with this share of the donor's contrast.
PATTERN_CONTRAST = 0.25  # A regular pattern is added at the start, as stripes would not emerge.
STRIDES = (2, 4, 8, 16)  # The feature maps at these strides describe a texture.
# The coarsest level gets little weight, because it also transfers parts such as eyes, and favours
# models of the synthesis network's family the most.
# Leaving it out, or taking fewer steps, would save time but raise shape bias by 3 to 5 points.
LEVEL_WEIGHTS = (1, 1, 1, 0.03)
STEPS, LEARNING_RATE = 20, 0.01
# The changes to an image must be visible to any network, and not be adversarial noise for the
# synthesis networks. So they are made at several scales, more in brightness than in hue, and under
# random shifts.
SCALES, SHIFT = 4, 4
COLOUR_AXES = ((1, 1, 1), (0.3, 0, -0.3), (-0.1, 0.2, -0.1))
OVERFLOW_WEIGHT = 100  # Of the penalty on pixel values outside 0..1.


def check_levels(model: Classifier) -> None:
    """Refuse a network unless it takes any image size and has feature maps at all `STRIDES`."""
    side = SIZE - 2 * int(DONOR_MARGIN * SIZE)
    try:
        with torch.no_grad():
            levels = levels_of(model, torch.zeros(1, 3, side, side))
        strides = tuple(2 ** round(math.log2(side / level.shape[2])) for level in levels)
    except (AssertionError, AttributeError, RuntimeError):
        strides = ()
    if strides != STRIDES:
        raise UserError(
            f"{model.architecture} cannot synthesise textures. Choose a timm network that accepts "
            f"any image size and has feature maps at strides {', '.join(map(str, STRIDES))}, such "
            f"as {JUDGE} or resnet50.a1_in1k."
        )


def levels_of(model: Classifier, images: Tensor) -> list[Tensor]:
    """Return the feature maps that describe a texture, from fine to coarse."""
    net: Any = model.net.eval()
    scaled = (images - model.mean) / model.std
    scaled = scaled.contiguous(memory_format=model.memory_format)
    indices = list(range(len(STRIDES)))
    if isinstance(net, DenseNet):  # It has no forward_intermediates before timm 1.0.31.
        return list(FeatureListNet(net, tuple(indices), flatten_sequential=True)(scaled))
    early = {"stop_early": True, "intermediates_only": True}
    return list(net.forward_intermediates(scaled, indices=indices, **early))


class Goal:
    """The donors' textures, as one network's Gram matrices.

    The loss is a weighted sum over the feature maps, of each Gram matrix's relative squared error.
    """

    @torch.no_grad()
    def __init__(self, model: Classifier, donors: Tensor) -> None:
        self.model, levels = model, levels_of(model, donors)
        # Channels differ a hundredfold in scale, so without rescaling a few would dominate.
        stds = (level.std(dim=(2, 3), keepdim=True) + _std(level) / 3 + 1e-6 for level in levels)
        self.scales = [1 / (std.flatten(2) * std.flatten(2).mT) for std in stds]
        self.grams = self.grams_of(levels)

    def grams_of(self, levels: list[Tensor]) -> list[Tensor]:
        flat = (level.flatten(2) for level in levels)
        return [f @ f.mT * (s / f.shape[2]) for f, s in zip(flat, self.scales, strict=True)]

    def gradient(self, pixels: Tensor, top: int, left: int) -> Tensor:
        """Return each image's gradient under a shift by `top` and `left`, at unit length.

        Otherwise the large first gradient would dominate all later ones in Adam's averages.
        """
        pixels, size = pixels.detach().requires_grad_(), pixels.shape[2]
        shifted = pad(pixels, (SHIFT,) * 4, "reflect")[..., top : top + size, left : left + size]
        levels = levels_of(self.model, shifted)
        (gradient,) = torch.autograd.grad(levels, pixels, self.level_gradients(levels))
        return normalize(gradient.flatten(1)).view_as(pixels)

    @torch.no_grad()
    def level_gradients(self, levels: list[Tensor]) -> list[Tensor]:
        """Return the gradient of the texture loss with respect to each feature map.

        A Gram matrix is symmetric, so this takes one matrix product where autograd would take two.
        """
        gradients = []
        parts = (levels, self.grams_of(levels), self.grams, self.scales, LEVEL_WEIGHTS)
        for level, made, goal, scale, weight in zip(*parts, strict=True):
            flat, norm = level.flatten(2), goal.square().sum(dim=(1, 2), keepdim=True) + 1e-8
            error = (made - goal) * scale * (4 * weight / (norm * flat.shape[2]))
            gradients.append((flat.mT @ error).mT.unflatten(2, level.shape[2:]))
        return gradients


def synthesise_texture(
    synthesis_networks: Sequence[Classifier], shapes: Tensor, donors: Tensor, patterns: Tensor
) -> Tensor:
    """Return conflicts, from batches in 0..1. No result depends on the rest of its batch.

    `patterns` holds the `regular_pattern` of each donor.
    """
    side = shapes.shape[2]
    size = max(side, SIZE)
    margin = int(DONOR_MARGIN * size)
    donors = _resized(donors, size)[..., margin:-margin, margin:-margin]
    start = _in_colours_of(donors, _resized(shapes, size))
    start = start + PATTERN_CONTRAST * (_resized(patterns, size) - 128 / 255)
    goals = [Goal(model, donors) for model in synthesis_networks]

    changes = [
        start.new_zeros(len(start), 3, size >> n, size >> n, requires_grad=True)
        for n in range(SCALES)
    ]
    optimizer = torch.optim.Adam(changes, betas=(0.8, 0.95))
    shifts = np.random.default_rng(0).integers(2 * SHIFT + 1, size=(STEPS, 2))
    for step, (top, left) in enumerate(shifts):
        pixels = start + _summed(changes)
        gradient = goals[step % len(goals)].gradient(pixels, top, left)
        overflow = (pixels - pixels.clamp(0, 1)).square().mean(dim=(1, 2, 3)).sum()
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * min(1, 2.5 * (1 - step / STEPS))
        optimizer.zero_grad()
        ((pixels * gradient).sum() + OVERFLOW_WEIGHT * overflow).backward(inputs=changes)
        optimizer.step()
    return _resized(start + _summed(changes).detach(), side).clamp(0, 1)


def _resized(images: Tensor, size: int) -> Tensor:
    return interpolate(images, size, mode="bicubic", antialias=True)


def _std(images: Tensor) -> Tensor:
    return images.std(dim=(1, 2, 3), keepdim=True)


def _in_colours_of(donors: Tensor, shapes: Tensor) -> Tensor:
    """Give each shape its donor's mean colour, and a fraction of its contrast."""
    standardised = (shapes - shapes.mean(dim=(2, 3), keepdim=True)) / (_std(shapes) + 0.01)
    contrast = SHAPE_CONTRAST * _std(donors.mean(dim=1, keepdim=True))
    return donors.mean(dim=(2, 3), keepdim=True) + contrast * standardised


def _summed(changes: list[Tensor]) -> Tensor:
    """Add up the changes at all resolutions, and convert them from `COLOUR_AXES` to RGB."""
    total = changes[-1]
    for finer in reversed(changes[:-1]):
        total = finer + interpolate(total, finer.shape[2:], mode="bilinear")
    return torch.einsum("nahw,ac->nchw", total, total.new_tensor(COLOUR_AXES))
