"""A stronger texture transfer (Gatys et al., 2016): pixels are optimised to match Gram matrices.

AdaIN moves only each channel's mean and deviation. This also moves their correlations.
"""

import torch
from torch import Tensor

from shapebias.style.adain import Engine

STEPS, RATE = 40, 0.03
CONTENT_WEIGHT = 0.2


def gram(features: Tensor) -> Tensor:
    flat = features.flatten(2)
    return flat @ flat.mT / flat.shape[2]


def relative_error(made: Tensor, goal: Tensor) -> Tensor:
    """Summed over the images, so that none depends on the others in its batch."""
    return (
        (made - goal).flatten(1).square().sum(1) / (goal.flatten(1).square().sum(1) + 1e-8)
    ).sum()


def transfer_texture(engine: Engine, samples: Tensor, textures: Tensor) -> Tensor:
    with torch.no_grad():
        contents, donors = engine.levels(samples), engine.levels(textures)
        # Channels differ a hundredfold in size, and a few would rule the loss.
        scales = [
            (
                level.std(dim=(2, 3), keepdim=True)
                + level.std(dim=(1, 2, 3), keepdim=True) / 5
                + 1e-4
            )
            for level in (torch.cat(pair, dim=2) for pair in zip(contents, donors, strict=True))
        ]
        goals = [gram(level / scale) for level, scale in zip(donors, scales, strict=True)]
    pixels = samples.clone().requires_grad_()
    optimizer = torch.optim.Adam([pixels], RATE)
    for _ in range(STEPS):
        levels = [level / scale for level, scale in zip(engine.levels(pixels), scales, strict=True)]
        loss = CONTENT_WEIGHT * relative_error(levels[-1], contents[-1] / scales[-1])
        for level, goal in zip(levels, goals, strict=True):
            loss = loss + relative_error(gram(level), goal)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        pixels.data.clamp_(0, 1)
    return pixels.detach()
