"""Classifiers from torchvision and timm that normalise their own input."""

import json
import os
from collections.abc import Mapping
from contextlib import nullcontext
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torchvision.models import SqueezeNet

from shapebias.common.errors import UserError, first_line, suggest
from shapebias.common.hardware.sharing import CONTIGUOUS
from shapebias.common.hashing import derive_seed
from shapebias.models.libraries import Timm, Torchvision, library_of
from shapebias.models.preprocessing import IMAGENET, Normalisation
from shapebias.models.weight_files import ZeroWeights, load_all
from shapebias.models.weight_names import renamed_for
from shapebias.spec.specs import TimmConfig


@cache
def check_name(architecture: str) -> None:
    if architecture not in library_of(architecture).names():
        known = [*Torchvision.names(), *Timm.names()]
        raise UserError(
            f"'{architecture}' is neither a torchvision classifier nor a timm name with its "
            f"tag, such as resnet18.a1_in1k. {suggest(architecture, known)}"
        )


class Classifier(nn.Module):
    """Maps RGB images in 0..1 to logits, and to the pooled features before its head."""

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        architecture: str,
        classes: int,
        normalisation: Normalisation | None = None,  # By default, that of the published weights.
        config: TimmConfig | None = None,
    ) -> None:
        super().__init__()
        check_name(architecture)
        library = library_of(architecture)
        net, head = library.network(classes, **json.loads(config.arguments if config else "{}"))
        if not isinstance(head, nn.Linear | nn.Conv2d) or len(head.weight) != classes:
            raise UserError(f"{architecture} has no single last layer that could be replaced.")
        if config and not normalisation:
            normalisation = Normalisation(config.mean, config.std)
        self._wrap(architecture, net, head, normalisation or library.normalisation())

    def _wrap(
        self, architecture: str, net: nn.Module, head: Any, normalisation: Normalisation
    ) -> None:
        self.architecture, self.normalisation, self.net = architecture, normalisation, net
        self.head_name = next(name for name, m in self.net.named_modules() if m is head)
        is_contiguous = architecture in os.environ.get(CONTIGUOUS, "").split()
        self.memory_format = torch.contiguous_format if is_contiguous else torch.channels_last
        self.width: int = head.weight.shape[1]
        for name, values in (("mean", normalisation.mean), ("std", normalisation.std)):
            self.register_buffer(name, torch.tensor(values).float().view(3, 1, 1), persistent=False)

    @property
    def head(self) -> Any:
        return self.net.get_submodule(self.head_name)

    def resized(self, size: int) -> "Classifier":
        """Adapt the network in place to inputs of `size` px."""
        library_of(self.architecture).resize(self.net, size)
        return self

    @torch.no_grad()
    def set_head(self, weight: Tensor, bias: Tensor) -> None:
        """Make the last layer compute `features @ weight.T + bias`, or that plus a constant."""
        if isinstance(self.net, SqueezeNet):  # Its last ReLU must not clip the logits.
            bias = bias + 1000
        self.head.weight.copy_(weight.view_as(self.head.weight))
        self.head.bias.copy_(bias)

    @torch.no_grad()
    def head_on(self, features: Tensor) -> Tensor:
        """Return the logits of pooled features, for a head that `set_head` has set."""
        logits: Tensor = features @ self.head.weight.flatten(1).T + self.head.bias
        return logits

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        seen: list[Tensor] = []
        if self.memory_format == torch.contiguous_format:
            images = images.contiguous()
        # SqueezeNet's dropout lies between its features and its last layer.
        tap = self.net.classifier if isinstance(self.net, SqueezeNet) else self.head
        with tap.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
            logits = self.net((images - self.mean) / self.std)
        return logits, seen[0].mean(dim=(2, 3)) if seen[0].ndim == 4 else seen[0]


def pretrained(
    architecture: str,
    weights: Mapping[str, Tensor] | None,
    classes: int,
    seed: int | None,
    config: TimmConfig | None = None,
) -> Classifier:
    """Return a classifier with the body in `weights`, if any, and else random values from `seed`.

    Without a seed those values are zero, which is quicker, but is no start for training.
    """
    if seed is not None:
        torch.manual_seed(derive_seed(seed, "head"))
    with ZeroWeights() if seed is None else nullcontext():
        model = Classifier(architecture, classes, config=config)
    if weights is None:
        return model
    prefix = f"{model.head_name}."
    weights = renamed_for(model.net.state_dict().keys(), model.head_name, weights)
    body = {key: value for key, value in weights.items() if not key.startswith(prefix)}
    load_all(model.net, body | model.head.state_dict(prefix=prefix), architecture)
    return model


def with_own_head(
    architecture: str, weights: Mapping[str, Tensor], size: int | None = None
) -> Classifier:
    """Return a classifier, trained at `size` px, with the classes and channels of its weights."""
    with torch.random.fork_rng(devices=[]), ZeroWeights():
        model = Classifier(architecture, 2, IMAGENET)
        state = renamed_for(model.net.state_dict().keys(), model.head_name, weights)
        classes = len(state.get(f"{model.head_name}.weight", range(2)))
        if classes != 2:
            model = Classifier(architecture, classes, IMAGENET)
    name, first = first_convolution(model.net)
    if first and state.get(f"{name}.weight", first.weight).shape[1] == 1:
        first.in_channels, first.weight = 1, nn.Parameter(first.weight[:, :1].clone())
    own = model.net.state_dict()
    if size and any(own[key].shape != state[key].shape for key in own.keys() & state.keys()):
        model.resized(size)
    load_all(model.net, state, architecture)
    return model.eval()


def first_convolution(net: nn.Module) -> tuple[str, nn.Conv2d | None]:
    return next(((n, m) for n, m in net.named_modules() if isinstance(m, nn.Conv2d)), ("", None))


def check_patches(net: nn.Module, size: int, refusal: str) -> None:
    """Raise `refusal` if a network's patches would leave out the edge of a `size` px image."""
    name, first = first_convolution(net)
    if not first or first.kernel_size != first.stride or any(first.padding):
        return
    pads = getattr(net.get_submodule(name.rpartition(".")[0]), "dynamic_img_pad", False)
    patch = first.stride[0]
    unseen = size % patch
    if unseen and not pads:
        raise UserError(
            f"{refusal} {size}: it works on patches of {patch} px, and would never see the right "
            f"and bottom {unseen} px. Use {size - unseen} or {size - unseen + patch}."
        )


def check_runs(model: Classifier, size: int) -> None:
    """Raise a `UserError` if a network cannot train at `size` px, or has auxiliary outputs."""
    check_patches(model.net, size, f"{model.architecture} cannot take train.image_size")
    try:
        with torch.no_grad():
            logits, features = model.resized(size).train()(torch.rand(2, 3, size, size))
    except (AssertionError, RuntimeError, ValueError) as error:
        raise UserError(
            f"{model.architecture} cannot take train.image_size {size}: {first_line(error)}"
        ) from error
    if not isinstance(logits, Tensor) or features.shape != (2, model.width):
        raise UserError(f"{model.architecture} has several heads, which shapebias cannot train.")
