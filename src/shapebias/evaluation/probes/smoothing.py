"""The rolling guidance filter (Zhang et al., 2014), which removes texture and keeps outlines.

It blurs, and then restores the edges. A median or bilateral filter would keep strong stripes.
"""

import math
from itertools import product
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import grid_sample, pad

LEVELS_PER_BIN = 6  # The bilateral grid has one bin for this many grey levels.
BINS = 256 // LEVELS_PER_BIN + 2
WIDE = 3  # From this std in pixels on, the bilateral grid is faster than a sum over each window.
REACH = 1.5  # The bilateral filter averages over this many stds in each direction.
CPU = torch.device("cpu")


def smooth(
    pixels: NDArray[np.uint8], sigma: float, passes: int, edge: float, device: torch.device = CPU
) -> NDArray[np.uint8]:
    """Remove detail finer than `sigma` pixels, and keep edges of over `edge` grey levels sharp."""
    planes = torch.tensor(np.atleast_3d(pixels), device=device).permute(2, 0, 1).float()
    joint_bilateral, filtered = _on_a_grid if sigma >= WIDE else _by_windows, []
    for plane in planes:
        guide = blur(plane, sigma)
        for _ in range(passes):
            guide = joint_bilateral(plane, guide, sigma, edge)
        filtered.append(guide)
    return torch.stack(filtered, dim=2).round().byte().cpu().numpy().reshape(pixels.shape)


def blur(planes: Tensor, sigma: float, reach: float = 3) -> Tensor:
    """Blur a tensor's last two axes with a Gaussian that is cut off at `reach` stds."""
    rows, columns = (_gaussian(n, sigma, reach).to(planes) for n in planes.shape[-2:])
    return rows @ planes @ columns.T


def _gaussian(length: int, sigma: float, reach: float) -> Tensor:
    """Return the matrix that applies a Gaussian blur to a vector, with mirror padding."""
    offsets = torch.arange(-math.ceil(reach * sigma), math.ceil(reach * sigma) + 1)
    weights = (-0.5 * (offsets / sigma) ** 2).softmax(dim=0)
    sources = mirrored(torch.arange(length)[:, None] + offsets, length)
    return torch.zeros(length, length).scatter_add_(1, sources, weights.expand_as(sources))


def mirrored(positions: Any, length: int) -> Any:
    """Map indices that lie outside an axis back into it by reflection, as mirror padding does."""
    last = max(1, length - 1)
    return (last - abs(positions % (2 * last) - last)).clip(max=length - 1)


def _by_windows(plane: Tensor, guide: Tensor, sigma: float, edge: float) -> Tensor:
    """Average each pixel with the nearby pixels that have a similar value in the guide image."""
    radius, (height, width) = math.ceil(REACH * sigma), plane.shape
    sums, weights = torch.zeros_like(plane), torch.zeros_like(plane)
    padded = pad(torch.stack([plane, guide]), (radius,) * 4, "reflect")
    for top, left in product(range(2 * radius + 1), repeat=2):
        values, guides = padded[:, top : top + height, left : left + width]
        distance = math.hypot(top - radius, left - radius) / sigma
        weight = (guides - guide).div_(edge).square_().add_(distance**2).mul_(-0.5).exp_()
        sums.addcmul_(weight, values)
        weights += weight
    return sums / weights


def _on_a_grid(plane: Tensor, guide: Tensor, sigma: float, edge: float) -> Tensor:
    """Approximate `_by_windows` at a cost that does not grow with `sigma`.

    The pixels are summed in a bilateral grid over position and value (Paris and Durand, 2006),
    which is then blurred and read back.
    """
    cell = round(sigma / 2)
    down, across = (torch.arange(n, device=plane.device) for n in plane.shape)
    height, width = (math.ceil(n / cell) for n in plane.shape)
    bins = guide / LEVELS_PER_BIN
    cells = (bins.round().long() * height + (down // cell)[:, None]) * width + across // cell
    grid = plane.new_zeros(2, BINS * height * width)
    # A GPU adds in any order, but sums of 8-bit values are exact.
    grid.index_add_(1, cells.flatten(), torch.stack([plane, torch.ones_like(plane)]).flatten(1))
    grid = blur(grid.view(2, BINS, height, width), sigma / cell, REACH)
    gaps = torch.arange(BINS, device=plane.device) * LEVELS_PER_BIN
    grid = (-0.5 * ((gaps[:, None] - gaps) / edge) ** 2).exp() @ grid.flatten(2)
    x, y = (across + 0.5) / (cell * width), (down[:, None] + 0.5) / (cell * height)
    where = 2 * torch.stack(torch.broadcast_tensors(x, y, (bins + 0.5) / BINS), dim=2) - 1
    grid = grid.view(1, 2, BINS, height, width)
    sampled = grid_sample(grid, where[None, None], padding_mode="border", align_corners=False)
    sums, weights = sampled[0, :, 0]
    return sums / weights
