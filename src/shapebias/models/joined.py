"""A classifier whose one linear head reads the features of several frozen backbones."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from shapebias.models.classifier import Classifier
from shapebias.models.preprocessing import UNSCALED


def has_patch_tokens(backbone: Classifier) -> bool:
    return hasattr(backbone.net, "num_prefix_tokens")


def feature_blocks(backbone: Classifier, images: Tensor) -> list[Tensor]:
    """Return the pooled features and, for timm's transformers, the maximum of the patch tokens.

    The maximum keeps small things, such as a lesion or a crack, that the class token passes over.
    """
    if not has_patch_tokens(backbone):
        return [backbone(images)[1]]
    net: Any = backbone.net
    tokens = net.forward_features((images - backbone.mean) / backbone.std)
    patches = tokens[:, net.num_prefix_tokens :]
    return [net.forward_head(tokens, pre_logits=True), patches.amax(dim=1)]


class JoinedNetwork(nn.Module):
    def __init__(self, backbones: Sequence[Classifier], classes: int) -> None:
        super().__init__()
        self.backbones = nn.ModuleList(backbones)
        width = sum(each.width * (2 if has_patch_tokens(each) else 1) for each in backbones)
        self.head = nn.Linear(width, classes)

    def forward(self, images: Tensor) -> Tensor:
        backbones: Any = self.backbones
        blocks = [block for each in backbones for block in feature_blocks(each, images)]
        logits: Tensor = self.head(torch.cat(blocks, dim=1))
        return logits


class Joined(Classifier):
    """Each backbone normalises the images in its own way, and all take the same size."""

    def __init__(self, backbones: Sequence[Classifier], classes: int) -> None:
        nn.Module.__init__(self)
        net, self.backbones = JoinedNetwork(backbones, classes), list(backbones)
        self._wrap(" + ".join(each.architecture for each in backbones), net, net.head, UNSCALED)

    def resized(self, size: int) -> "Joined":
        for backbone in self.backbones:
            backbone.resized(size)
        return self
