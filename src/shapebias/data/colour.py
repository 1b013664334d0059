"""Colour jitter for a batch, each image with its own strengths and order, on any device.

The paper jitters before it crops, at full resolution. Jittering afterwards is several times
cheaper, and the same but for contrast, which pivots on the whole picture's mean. So a small
sample of the whole picture goes through the same steps, and gives that mean.
"""

from collections.abc import Sequence
from random import Random
from typing import NamedTuple

import torch
from torch import Tensor

BRIGHTNESS, CONTRAST, SATURATION, HUE = range(4)
SAMPLE_SIDE = 32
GREY = (0.299, 0.587, 0.114)


class Jitter(NamedTuple):
    order: tuple[int, ...]
    changes: tuple[float, ...]  # by step; 0 changes nothing

    @classmethod
    def draw(cls, strength: float, draw: Random) -> "Jitter":
        changes = tuple(draw.uniform(-strength, strength) for _ in range(4))
        return cls(tuple(draw.sample(range(4), 4)), changes)


NO_JITTER = Jitter((BRIGHTNESS, CONTRAST, SATURATION, HUE), (0.0, 0.0, 0.0, 0.0))


def recolour(images: Tensor, samples: Tensor, jitters: Sequence[Jitter]) -> Tensor:
    """Bytes in, as (N, 3, H, W), and bytes out. Nothing here waits for the device."""
    area, result = images.shape[2] * images.shape[3], images.new_empty(images.shape)
    # Images whose hue step comes at the same place can share every operation.
    for place in {jitter.order.index(HUE) for jitter in jitters}:
        rows = [n for n, jitter in enumerate(jitters) if jitter.order.index(HUE) == place]
        index = slice(None) if len(rows) == len(jitters) else _on(images.device, rows)
        pixels = torch.empty(len(rows), 3, area + SAMPLE_SIDE**2, device=images.device)
        pixels[..., :area], pixels[..., area:] = images[index].flatten(2), samples[index].flatten(2)
        for turn in range(4):
            steps = [(jitters[n].order[turn], jitters[n].changes) for n in rows]
            if turn == place:
                pixels = _turn_hue(pixels, _on(images.device, [c[HUE] for _, c in steps]))
            else:
                blends = _on(images.device, [blend(step, c[step]) for step, c in steps])
                pixels = _mix(pixels, blends, area)
        result[index] = pixels[..., :area].round_().byte().unflatten(2, images.shape[2:])
    return result


def _on(device: torch.device, values: Sequence[object]) -> Tensor:
    return torch.tensor(values, pin_memory=device.type == "cuda").to(device, non_blocking=True)


def blend(step: int, change: float) -> list[list[float]]:
    """Three rows of a colour matrix, and how much of the picture's mean colour to add."""
    grey, mean = (-change * (step == kind) for kind in (SATURATION, CONTRAST))
    matrix = [[(1 + change) * (i == j) + grey * w for j, w in enumerate(GREY)] for i in range(3)]
    return [*matrix, [mean * weight for weight in GREY]]


def _mix(pixels: Tensor, blends: Tensor, area: int) -> Tensor:
    offset = (blends[:, 3] * pixels[..., area:].mean(dim=2)).sum(dim=1)[:, None, None]
    return torch.bmm(blends[:, :3], pixels).add_(offset).clamp_(0, 255)


def _turn_hue(pixels: Tensor, turns: Tensor) -> Tensor:
    """A turn keeps each pixel's highest and lowest channel, so HSV need not be spelled out."""
    red, green, blue = pixels.unbind(1)
    high = torch.maximum(red, green).clamp_min_(blue)
    spread = (high - torch.minimum(red, green).clamp_max_(blue)).clamp_min_(1e-6)
    # The distance from red in sixths of a turn, and then the way round.
    hue = (green + blue).sub_(red).sub_(high).div_(spread).add_(2)
    hue = hue.copysign_(green - blue).div_(6).add_(turns[:, None])
    primaries = torch.arange(3, device=pixels.device)[:, None] / 3
    away = torch.sub(hue[:, None], primaries, out=pixels)
    away = away.sub_(away.round()).abs_().mul_(6).sub_(1).clamp_(0, 1)
    return torch.addcmul(high[:, None], away, spread[:, None], value=-1, out=away)
