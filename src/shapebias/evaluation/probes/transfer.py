"""Growing one photo's texture on another's shape, after Gatys et al. (2016).

A `shape_alone` picture is changed until the judge's feature maps correlate as they do on the donor.
Nothing but the few steps holds the shape in place. benchmarks/calibrate.py tests the constants.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate, pad

from shapebias.evaluation.probes.judge import Judge
from shapebias.style.gram import gram, relative_error

SIZE = 224  # smaller pictures are enlarged meanwhile, so that the texture is as fine for all
DONOR_MARGIN = 0.2  # cut from each side, as the object is most often near the centre
SHAPE_CONTRAST = 0.7  # as a share of the donor's
PATTERN_CONTRAST = 0.25  # at the start; regular stripes do not grow from a smooth picture
LEVEL_WEIGHTS = (1, 1, 1, 0.3)  # the coarsest level brings parts too, such as eyes
STEPS, RATE = 20, 0.01
# These three make the changes visible to any network, and not noise that only the judge reads:
# they are made at several scales, more in brightness than in hue, and under random shifts.
SCALES, SHIFT = 4, 4
COLOUR_AXES = ((1, 1, 1), (0.3, 0, -0.3), (-0.1, 0.2, -0.1))
OVERFLOW_WEIGHT = 10  # against values outside 0..1


def grow_texture(judge: Judge, shapes: Tensor, donors: Tensor, patterns: Tensor) -> Tensor:
    """All are RGB in 0..1; `patterns` are the donors' `regular_pattern`.

    No picture depends on the others in its batch.
    """
    side = shapes.shape[2]
    size = max(side, SIZE)
    margin = int(DONOR_MARGIN * size)
    donors = _resized(donors, size)[..., margin:-margin, margin:-margin]
    start = _in_colours_of(donors, _resized(shapes, size))
    start = start + PATTERN_CONTRAST * (_resized(patterns, size) - 128 / 255)
    with torch.no_grad():
        levels = judge.levels(donors)
    # Channels differ a hundredfold in size, and a few would rule the loss.
    spreads = [level.std(dim=(2, 3), keepdim=True) + _spread(level) / 3 + 1e-6 for level in levels]
    goals = [gram(level / spread) for level, spread in zip(levels, spreads, strict=True)]

    changes = [
        start.new_zeros(len(start), 3, size >> n, size >> n, requires_grad=True)
        for n in range(SCALES)
    ]
    optimizer = torch.optim.Adam(changes, betas=(0.8, 0.95))
    shifts = np.random.default_rng(0).integers(2 * SHIFT + 1, size=(STEPS, 2))
    for step, (top, left) in enumerate(shifts):
        pixels = start + _summed(changes)
        shifted = pad(pixels, (SHIFT,) * 4, "reflect")[..., top : top + size, left : left + size]
        loss = OVERFLOW_WEIGHT * (pixels - pixels.clamp(0, 1)).square().mean(dim=(1, 2, 3)).sum()
        for level, spread, goal, weight in zip(
            judge.levels(shifted), spreads, goals, LEVEL_WEIGHTS, strict=True
        ):
            loss = loss + weight * relative_error(gram(level / spread), goal)
        optimizer.param_groups[0]["lr"] = RATE * min(1, 2.5 * (1 - step / STEPS))
        optimizer.zero_grad()
        loss.backward(inputs=changes)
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
