"""Colour jitter for a batch, each image with its own strengths and order, on any device.

The paper jitters before it crops, at full resolution. Jittering afterwards is several times
cheaper, and the same but for contrast, which pivots on the whole picture's mean. So a small
sample of the whole picture goes through the same steps, and gives that mean.
"""

from collections.abc import Sequence
from random import Random
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from shapebias.data.transforms.tensors import send

BRIGHTNESS, CONTRAST, SATURATION, HUE = range(4)
SAMPLE_SIDE = 32
GREY = (0.299, 0.587, 0.114)


class Jitter(NamedTuple):
    order: tuple[int, ...]
    changes: tuple[float, ...]  # by step; 0 changes nothing

    @classmethod
    def draw(cls, strength: float, draw: Random) -> "Jitter":
        """The very numbers of four `uniform` and one `sample`, at half the host's time."""
        unit, pick, span = draw.random, draw.choice, 2 * strength
        first, second = span * unit() - strength, span * unit() - strength
        changes = (first, second, span * unit() - strength, span * unit() - strength)
        return cls(pick(pick(pick(pick(_ORDERS)))), changes)


def _orders(left: tuple[int, ...], taken: tuple[int, ...] = ()) -> Any:
    """As nested lists. As in `Random.sample`, the last step fills the place of one taken."""
    rests = ((*left[:n], left[-1], *left[n + 1 :])[:-1] for n in range(len(left)))
    return [_orders(rest, (*taken, step)) for rest, step in zip(rests, left, strict=True)] or taken


NO_JITTER = Jitter((BRIGHTNESS, CONTRAST, SATURATION, HUE), (0.0, 0.0, 0.0, 0.0))
_ORDERS = _orders(NO_JITTER.order)


class Steps(NamedTuple):
    """Three slots for blends on each side of the hue step: every order takes the same kernels."""

    blends: Tensor  # by slot and image
    turns: Tensor


def steps_of(jitters: np.ndarray, device: torch.device) -> Steps:
    """From a row for each image: its order, and then its changes."""
    parameters, changes = jitters[:, :4], jitters[:, 4:]
    places = parameters.argsort(axis=1)
    slots = places[:, :HUE] + 2 * (places[:, :HUE] > places[:, HUE:])
    blends = np.empty((2 * HUE, len(jitters), *_UNCHANGED.shape), np.float32)
    blends[:] = _UNCHANGED
    changed = _UNCHANGED + changes[:, :HUE, None, None] * _PER_CHANGE
    blends[slots, np.arange(len(jitters))[:, None]] = changed
    return Steps(send(blends, device), send(changes[:, HUE].astype(np.float32), device))


def apply_steps(images: Tensor, samples: Tensor, steps: Steps) -> Tensor:
    """Bytes in, as (N, 3, H, W), and bytes out. Nothing here waits for the device."""
    area = images.shape[2] * images.shape[3]
    pixels = torch.cat([images.flatten(2), samples.flatten(2)], dim=2).float()
    for slot, blends in enumerate(steps.blends):
        pixels = _mix(_turn_hue(pixels, steps.turns) if slot == HUE else pixels, blends, area)
    return pixels[..., :area].round_().byte().unflatten(2, images.shape[2:])


def recolour(images: Tensor, samples: Tensor, jitters: Sequence[Jitter]) -> Tensor:
    rows = np.array([(*jitter.order, *jitter.changes) for jitter in jitters])
    return apply_steps(images, samples, steps_of(rows, images.device))


def blend(step: int, change: float) -> list[list[float]]:
    """Three rows of a colour matrix, and how much of the picture's mean colour to add."""
    grey, mean = (-change * (step == kind) for kind in (SATURATION, CONTRAST))
    matrix = [[(1 + change) * (i == j) + grey * w for j, w in enumerate(GREY)] for i in range(3)]
    return [*matrix, [mean * weight for weight in GREY]]


_UNCHANGED = np.array(blend(BRIGHTNESS, 0.0))
_PER_CHANGE = np.array([blend(step, 1.0) for step in range(HUE)]) - _UNCHANGED


def _mix(pixels: Tensor, blends: Tensor, area: int) -> Tensor:
    matrix, of_mean = blends.split(3, dim=1)
    offset = (of_mean.mT * pixels[..., area:].mean(dim=2, keepdim=True)).sum(dim=1, keepdim=True)
    return torch.bmm(matrix, pixels).add_(offset).clamp_(0, 255)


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
