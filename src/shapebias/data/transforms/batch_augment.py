"""Augments a whole batch at once, from decoded pixels that are on the device.

It gives nearly the same images as `augment`. The CPU sends only a few numbers for each image, and
never waits for the GPU.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from shapebias.data.transforms.augment import PLAIN_CROP, ROTATION, Choices
from shapebias.data.transforms.colour import THUMBNAIL_SIDE, Steps, apply_steps, steps_of
from shapebias.data.transforms.tensors import send
from shapebias.spec.specs import AugmentationSpec

IS_NATIVE = -1  # This column of `table_of` says whether a crop is at native resolution.


def table_of(choices: Sequence[Choices]) -> np.ndarray:
    """Return a row for each image: its box, flip, angle, shape, jitter and `IS_NATIVE`."""
    numbers: list[float] = []
    for shape, flip, (order, changes), geometry, box, angle in choices:
        numbers += box + (flip, angle) + shape + order + changes  # noqa: RUF005 (for speed)
        numbers.append(geometry in (PLAIN_CROP, ROTATION))
    return np.fromiter(numbers, float, len(numbers)).reshape(len(choices), -1)


class AugmentationParameters(NamedTuple):
    """What the device needs for one batch. Images to resize come before the native crops."""

    locations: Tensor  # An image's offset among the pixels, width, height, and thumbnail's offset.
    geometry: Tensor  # Its crop box, flip, angle and native shape.
    colour: Steps | None
    resized: int  # The number of images to resize.
    window: int  # The side of a square that can hold the largest crop box.
    unsort: Tensor  # The indices that restore the batch's order.


def draw_parameters(
    copies: np.ndarray, choices: np.ndarray, device: torch.device
) -> AugmentationParameters:
    """Send the `table_of` a batch's choices to the device, with the locations of its `copies`."""
    order = choices[:, IS_NATIVE].argsort(kind="stable")
    choices, copies = choices[order], copies[order]
    resized, jitters = len(choices) - int(choices[:, IS_NATIVE].sum()), choices[:, 8:16]
    geometry = choices[:, :8].astype(np.float32)
    scale = copies[:, 1:3] / geometry[:, 6:]
    geometry[:, :2] *= scale
    geometry[:, 2:4] *= scale
    spans = np.ceil(geometry[:resized, 2:4]) - np.floor(geometry[:resized, :2])
    return AugmentationParameters(
        locations=send(copies, device),
        geometry=send(geometry, device),
        colour=steps_of(jitters, device) if jitters[:, 4:].any() else None,
        resized=resized,
        window=int(spans.max(initial=0)),
        unsort=send(order.argsort(), device),
    )


def augment_batch(pixels: Tensor, parameters: AugmentationParameters, size: int) -> Tensor:
    """Crop, resize and colour-jitter a batch on its device, giving uint8 (N, 3, size, size)."""
    locations, geometry, colour, resized, window, unsort = parameters
    parts, inside = [], None
    if resized:
        parts.append(_resize(pixels, locations[:resized], geometry[:resized], window, size))
    if resized < len(locations):
        cropped, inside = _crop(pixels, locations[resized:], geometry[resized:], size)
        parts.append(cropped)
    images = torch.cat(parts)
    if colour:
        thumbnails = locations[:, 3:] + torch.arange(THUMBNAIL_SIDE**2, device=pixels.device)
        images = apply_steps(images, pixels[thumbnails].transpose(1, 2), colour)
    # The padding is blacked out after the jitter, which would otherwise colour it.
    if inside is not None:
        images[resized:].mul_(inside[:, None])
    return images[unsort].contiguous(memory_format=torch.channels_last)


def _resize(pixels: Tensor, locations: Tensor, geometry: Tensor, window: int, size: int) -> Tensor:
    """Resize each crop bilinearly with antialiasing, as one matrix product for each axis."""
    # float16 represents values up to 255 to within one eighth.
    dtype = torch.float16 if pixels.is_cuda else torch.float32
    start, width = locations[:, :2, None].unbind(1)
    first, last = geometry[:, :2, None], geometry[:, 2:4, None]
    positions, weights = _filters(first, last, locations[:, 1:3, None], window, size)
    (columns, rows), (across, down) = positions.unbind(1), weights.to(dtype).unbind(1)
    columns = torch.where(geometry[:, 4:5] > 0, width - 1 - columns, columns)
    box = pixels[(start + rows * width)[:, :, None] + columns[:, None]].flatten(2).to(dtype)
    lower = torch.bmm(down, box).unflatten(2, (-1, 3)).permute(0, 3, 1, 2).flatten(1, 2)
    resized = torch.bmm(lower, across.transpose(1, 2))
    return resized.round_().clamp_(0, 255).byte().unflatten(1, (3, size))


def _filters(
    first: Tensor, last: Tensor, side: Tensor, window: int, size: int
) -> tuple[Tensor, Tensor]:
    """Return the input pixels on each axis, and their weights of shape (N, 2, size, window)."""
    positions = first.floor() + torch.arange(window, device=first.device) + 0.5
    scale = (last - first) / size
    centres = first + scale * (torch.arange(size, device=first.device) + 0.5)
    distances = (centres[..., None] - positions[:, :, None]).abs_() / scale.clamp_min(1)[..., None]
    weights = (1 - distances).clamp_min_(0) * (positions < last + 0.499)[:, :, None]
    return positions.long().clamp_max(side - 1), weights / weights.sum(dim=3, keepdim=True)


def _crop(pixels: Tensor, locations: Tensor, geometry: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Crop and rotate to the nearest pixel, as Pillow does. The mask is false on the padding."""
    start, width, height = locations[:, :3, None, None].unbind(1)
    left, top, _, _, flip, angle = geometry[:, :6, None, None].unbind(1)
    steps = torch.arange(size, device=pixels.device) + 0.5
    middle_x, middle_y, angle = width / 2, height / 2, angle.deg2rad()
    x, y = left + steps - middle_x, top + steps[:, None] - middle_y
    cos, sin = angle.cos(), angle.sin()
    source_x, source_y = (cos * x - sin * y) * (1 - 2 * flip), sin * x + cos * y
    far_x, far_y = x.abs().maximum(source_x.abs()), y.abs().maximum(source_y.abs())
    inside = (far_x < middle_x) & (far_y < middle_y)
    # A sum that is just inside the image can round up to its edge.
    rows = (source_y + middle_y).long().clamp_max(height - 1)
    positions = start + rows * width + (source_x + middle_x).long().clamp_max(width - 1)
    return pixels[positions * inside].permute(0, 3, 1, 2), inside


def reorient(images: Tensor, recipe: AugmentationSpec) -> Tensor:
    """Flip square images upside down and turn them by right angles, at random, if that is enabled.

    The random numbers come from PyTorch's CPU generator. Half of the images were already flipped
    from left to right, so a vertical flip and a transposition give all eight orientations.
    """

    def in_half(changed: Tensor) -> Tensor:
        chosen = (torch.rand(len(images), 1, 1, 1) < 0.5).to(images.device, non_blocking=True)
        return torch.where(chosen, changed, images).contiguous(memory_format=torch.channels_last)

    if recipe.vertical_flip or recipe.right_angle_turns:
        images = in_half(images.flip(2))
    return in_half(images.transpose(2, 3)) if recipe.right_angle_turns else images
