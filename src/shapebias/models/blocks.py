"""A network's stages (runs of layers at one resolution), and how to freeze them."""

import contextlib
import math

import torch
from torch import Tensor, nn

from shapebias.common.errors import UserError
from shapebias.models.classifier import Classifier


def blocks_of(model: Classifier) -> list[nn.Module]:
    """Return a network's top-level blocks, with its usual containers unpacked."""
    return [
        block
        for name, child in model.net.named_children()
        for block in (child.children() if name in ("features", "stages", "blocks") else [child])
    ]


def last_block_by_stride(model: Classifier, size: int) -> dict[int, nn.Module]:
    """Return the last block at each stride. In a ResNet, 4 gives `layer1` and 32 `layer4`."""
    last: dict[int, nn.Module] = {}

    def record_stride(block: nn.Module, _: object, output: object) -> None:
        if (
            isinstance(output, Tensor)
            and not isinstance(block, nn.AdaptiveAvgPool2d)  # VGG's pool outputs 7 x 7 at any size.
            and output.ndim == 4
            and output.shape[2] == output.shape[3] > 1
        ):
            last[2 ** round(math.log2(size / output.shape[2]))] = block

    with contextlib.ExitStack() as hooks, torch.no_grad():
        for block in blocks_of(model):
            hooks.enter_context(block.register_forward_hook(record_stride))
        model.eval()(torch.zeros(1, 3, size, size, device=model.mean.device))
    return last


def freeze_stages(model: Classifier, count: int, size: int) -> list[nn.Module]:
    """Freeze the stem and `count` stages. Keep the returned blocks in eval mode, for batch norm."""
    if not count:
        return []
    last = last_block_by_stride(model, size).get(2 ** (count + 1))
    if last is None:
        raise UserError(
            f"train.frozen_stages: {model.architecture} has no stage {count} at {size} px."
        )
    blocks = blocks_of(model)
    frozen = blocks[: blocks.index(last) + 1]
    for block in frozen:
        block.requires_grad_(False)
    # SqueezeNet's head has the same stride as its last stage, so the loop may have frozen it.
    model.head.requires_grad_(True)
    return frozen
