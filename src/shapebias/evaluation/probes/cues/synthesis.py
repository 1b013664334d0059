"""Growing one photo's texture on another's shape, after Gatys et al. (2016).

A `shape_alone` picture is changed until feature maps correlate as they do on the donor. Networks
of different families take turns, as what one grows alone is read best by its relatives. Nothing
but the few steps holds the shape in place. benchmarks/calibrate.py tests the constants.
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

SIZE = 224  # smaller pictures are enlarged meanwhile, so that the texture is as fine for all
DONOR_MARGIN = 0.2  # cut from each side, as the object is most often near the centre
SHAPE_CONTRAST = 0.7  # as a share of the donor's
PATTERN_CONTRAST = 0.25  # at the start; regular stripes do not grow from a smooth picture
STRIDES = (2, 4, 8, 16)  # of the feature maps that describe a texture
# The coarsest level brings parts too, such as eyes, and favours the network's relatives the most.
LEVEL_WEIGHTS = (1, 1, 1, 0.03)
STEPS, RATE = 20, 0.01
# These three make the changes visible to any network, and not noise that only a grower reads:
# they are made at several scales, more in brightness than in hue, and under random shifts.
SCALES, SHIFT = 4, 4
COLOUR_AXES = ((1, 1, 1), (0.3, 0, -0.3), (-0.1, 0.2, -0.1))
OVERFLOW_WEIGHT = 100  # against values outside 0..1


def check_levels(model: Classifier) -> None:
    """Some networks have no such levels, and some take pictures of one size only."""
    side = SIZE - 2 * int(DONOR_MARGIN * SIZE)
    try:
        with torch.no_grad():
            levels = levels_of(model, torch.zeros(1, 3, side, side))
        strides = tuple(2 ** round(math.log2(side / level.shape[2])) for level in levels)
    except (AssertionError, AttributeError, RuntimeError):
        strides = ()
    if strides != STRIDES:
        raise UserError(
            f"{model.architecture} cannot grow a texture. That takes a timm network for any size "
            f"of picture, with feature maps at strides {', '.join(map(str, STRIDES))}, such as "
            f"{JUDGE} or resnet50.a1_in1k."
        )


def levels_of(model: Classifier, images: Tensor) -> list[Tensor]:
    """Feature maps from fine to coarse, whose statistics describe a texture."""
    net: Any = model.net.eval()
    scaled = (images - model.mean) / model.std
    scaled = scaled.contiguous(memory_format=torch.channels_last)
    indices = list(range(len(STRIDES)))
    if isinstance(net, DenseNet):  # before timm 1.0.31 it has no forward_intermediates
        return list(FeatureListNet(net, tuple(indices), flatten_sequential=True)(scaled))
    return list(
        net.forward_intermediates(scaled, indices=indices, stop_early=True, intermediates_only=True)
    )


def gram(features: Tensor) -> Tensor:
    flat = features.flatten(2)
    return flat @ flat.mT / flat.shape[2]


def relative_error(made: Tensor, goal: Tensor) -> Tensor:
    """Summed over the images, so that none depends on the others in its batch."""
    return (
        (made - goal).flatten(1).square().sum(1) / (goal.flatten(1).square().sum(1) + 1e-8)
    ).sum()


class Goal:
    """The donors' textures, as one network describes them."""

    @torch.no_grad()
    def __init__(self, model: Classifier, donors: Tensor) -> None:
        self.model, levels = model, levels_of(model, donors)
        # Channels differ a hundredfold in size, and a few would rule the loss.
        self.spreads = [
            level.std(dim=(2, 3), keepdim=True) + _spread(level) / 3 + 1e-6 for level in levels
        ]
        self.grams = self.grams_of(levels)

    def grams_of(self, levels: list[Tensor]) -> list[Tensor]:
        return [gram(level / spread) for level, spread in zip(levels, self.spreads, strict=True)]

    def gradient(self, pixels: Tensor, top: int, left: int) -> Tensor:
        """The direction in which the error rises, with a length of one for each picture.

        At its own length, the first and steepest would drown all later ones in Adam's averages.
        """
        pixels, size = pixels.detach().requires_grad_(), pixels.shape[2]
        shifted = pad(pixels, (SHIFT,) * 4, "reflect")[..., top : top + size, left : left + size]
        grams = self.grams_of(levels_of(self.model, shifted))
        errors = [
            weight * relative_error(made, goal)
            for weight, made, goal in zip(LEVEL_WEIGHTS, grams, self.grams, strict=True)
        ]
        (gradient,) = torch.autograd.grad(errors, pixels)
        return normalize(gradient.flatten(1)).view_as(pixels)


def synthesise_texture(
    synthesis_networks: Sequence[Classifier], shapes: Tensor, donors: Tensor, patterns: Tensor
) -> Tensor:
    """All are RGB in 0..1; `patterns` are the donors' `regular_pattern`.

    No picture depends on the others in its batch.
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
        optimizer.param_groups[0]["lr"] = RATE * min(1, 2.5 * (1 - step / STEPS))
        optimizer.zero_grad()
        ((pixels * gradient).sum() + OVERFLOW_WEIGHT * overflow).backward(inputs=changes)
        optimizer.step()
    return _resized(start + _summed(changes).detach(), side).clamp(0, 1)


def _resized(images: Tensor, size: int) -> Tensor:
    return interpolate(images, size, mode="bicubic", antialias=True)


def _spread(images: Tensor) -> Tensor:
    return images.std(dim=(1, 2, 3), keepdim=True)


def _in_colours_of(donors: Tensor, shapes: Tensor) -> Tensor:
    forms = (shapes - shapes.mean(dim=(2, 3), keepdim=True)) / (_spread(shapes) + 0.01)
    contrast = SHAPE_CONTRAST * _spread(donors.mean(dim=1, keepdim=True))
    return donors.mean(dim=(2, 3), keepdim=True) + contrast * forms


def _summed(changes: list[Tensor]) -> Tensor:
    """From every scale and from the colour axes, to RGB at full size."""
    total = changes[-1]
    for finer in reversed(changes[:-1]):
        total = finer + interpolate(total, finer.shape[2:], mode="bilinear")
    return torch.einsum("nahw,ac->nchw", total, total.new_tensor(COLOUR_AXES))
