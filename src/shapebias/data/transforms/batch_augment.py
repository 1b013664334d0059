"""The geometry of `augment` for a whole batch, from pixels that lie on the device.

The host sends a few numbers for each image, and nothing here waits for the device.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from shapebias.data.transforms.augment import PLAIN_CROP, ROTATION, Choices
from shapebias.data.transforms.colour import SAMPLE_SIDE, Steps, apply_steps, steps_of
from shapebias.data.transforms.tensors import send

IS_NATIVE = -1  # a column of `table_of`


def table_of(choices: Sequence[Choices]) -> np.ndarray:
    """A row each: box, flip, angle, shape, the jitter's order and changes, and whether native."""
    numbers: list[float] = []
    for shape, flip, (order, changes), geometry, box, angle in choices:
        numbers += box + (flip, angle) + shape + order + changes  # noqa: RUF005 - far quicker
        numbers.append(geometry in (PLAIN_CROP, ROTATION))
    return np.fromiter(numbers, float, len(numbers)).reshape(len(choices), -1)


class AugmentationParameters(NamedTuple):
    """All that the device needs to know of a batch. The resized images come before the cropped."""

    where: Tensor  # in the pixels: each picture's start, width and height, and its sample's start
    how: Tensor  # its box, flip and angle
    colour: Steps | None
    resized: int
    window: int  # the side of a square that holds the largest box
    back: Tensor  # to the batch's own order


def draw_parameters(
    copies: np.ndarray, choices: np.ndarray, device: torch.device
) -> AugmentationParameters:
    """The host's part, from `table_of` the choices. `copies` becomes `where`."""
    order = choices[:, IS_NATIVE].argsort(kind="stable")
    choices, copies = choices[order], copies[order]
    resized, jitters = len(choices) - int(choices[:, IS_NATIVE].sum()), choices[:, 8:16]
    how = choices[:, :8].astype(np.float32)
    scale = copies[:, 1:3] / how[:, 6:]
    how[:, :2] *= scale
    how[:, 2:4] *= scale
    spans = np.ceil(how[:resized, 2:4]) - np.floor(how[:resized, :2])
    return AugmentationParameters(
        where=send(copies, device),
        how=send(how, device),
        colour=steps_of(jitters, device) if jitters[:, 4:].any() else None,
        resized=resized,
        window=int(spans.max(initial=0)),
        back=send(order.argsort(), device),
    )


def augment_batch(pixels: Tensor, parameters: AugmentationParameters, size: int) -> Tensor:
    """The device's part. Bytes, as (N, 3, size, size)."""
    where, how, colour, resized, window, back = parameters
    parts, inside = [], None
    if resized:
        parts.append(_resize(pixels, where[:resized], how[:resized], window, size))
    if resized < len(where):
        cropped, inside = _crop(pixels, where[resized:], how[resized:], size)
        parts.append(cropped)
    images = torch.cat(parts)
    if colour:
        samples = pixels[where[:, 3:] + torch.arange(SAMPLE_SIDE**2, device=pixels.device)]
        images = apply_steps(images, samples.transpose(1, 2), colour)
    if inside is not None:  # after the jitter, so that padding stays black
        images[resized:].mul_(inside[:, None])
    return images[back].contiguous(memory_format=torch.channels_last)


def _resize(pixels: Tensor, where: Tensor, how: Tensor, window: int, size: int) -> Tensor:
    """An antialiased bilinear resize of each box, as a product of three matrices."""
    kind = torch.float16 if pixels.is_cuda else torch.float32  # it holds a byte to an eighth
    start, width = where[:, :2, None].unbind(1)
    places, weights = _filters(
        how[:, :2, None], how[:, 2:4, None], where[:, 1:3, None], window, size
    )
    (columns, rows), (across, down) = places.unbind(1), weights.to(kind).unbind(1)
    columns = torch.where(how[:, 4:5] > 0, width - 1 - columns, columns)
    box = pixels[(start + rows * width)[:, :, None] + columns[:, None]].flatten(2).to(kind)
    lower = torch.bmm(down, box).unflatten(2, (-1, 3)).permute(0, 3, 1, 2).flatten(1, 2)
    resized = torch.bmm(lower, across.transpose(1, 2))
    return resized.round_().clamp_(0, 255).byte().unflatten(1, (3, size))


def _filters(
    first: Tensor, last: Tensor, side: Tensor, window: int, size: int
) -> tuple[Tensor, Tensor]:
    """Along both axes: the pixels to read, and their weights as (N, 2, size, window)."""
    places = first.floor() + torch.arange(window, device=first.device) + 0.5
    scale = (last - first) / size
    centres = first + scale * (torch.arange(size, device=first.device) + 0.5)
    distances = (centres[..., None] - places[:, :, None]).abs_() / scale.clamp_min(1)[..., None]
    weights = (1 - distances).clamp_min_(0) * (places < last + 0.499)[:, :, None]
    return places.long().clamp_max(side - 1), weights / weights.sum(dim=3, keepdim=True)


def _crop(pixels: Tensor, where: Tensor, how: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """At native resolution, turned by nearest pixels as Pillow does; and what is no padding."""
    start, width, height = where[:, :3, None, None].unbind(1)
    left, top, _, _, flip, angle = how[:, :6, None, None].unbind(1)
    steps = torch.arange(size, device=pixels.device) + 0.5
    middle_x, middle_y, angle = width / 2, height / 2, angle.deg2rad()
    x, y, cos, sin = (
        left + steps - middle_x,
        top + steps[:, None] - middle_y,
        angle.cos(),
        angle.sin(),
    )
    source_x, source_y = (cos * x - sin * y) * (1 - 2 * flip), sin * x + cos * y
    inside = (x.abs().maximum(source_x.abs()) < middle_x) & (
        y.abs().maximum(source_y.abs()) < middle_y
    )
    places = start + (source_y + middle_y).long() * width + (source_x + middle_x).long()
    return pixels[places * inside].permute(0, 3, 1, 2), inside
