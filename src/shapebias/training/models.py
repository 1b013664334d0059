"""Classifiers from torchvision and timm, with a new head and the input scaling they expect."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import torch
import torchvision
from torch import Tensor, nn

from shapebias.errors import UserError, first_line, suggest
from shapebias.hashing import derive_seed
from shapebias.study.catalogue import TORCHVISION_WEIGHTS, is_timm
from shapebias.weights import State, load_all


@dataclass(frozen=True)
class Normalisation:
    mean: tuple[float, ...]
    deviation: tuple[float, ...]


@cache
def check_name(architecture: str) -> None:
    own = torchvision.models.list_models(torchvision.models)
    if architecture not in own:
        import timm  # slow to import, and the paper's models do without it

        tagged = timm.list_pretrained()
        if architecture not in tagged:
            raise UserError(
                f"'{architecture}' is neither a torchvision classifier nor a timm name with its "
                f"tag, such as resnet18.a1_in1k. {suggest(architecture, own + tagged)}"
            )


def published_state(architecture: str) -> State:
    """Download the pretrained weights."""
    if is_timm(architecture):
        import timm

        return timm.create_model(architecture, pretrained=True).state_dict()
    return torchvision.models.get_model(architecture, weights=TORCHVISION_WEIGHTS).state_dict()


def published_classes(architecture: str) -> int:
    if is_timm(architecture):
        import timm

        return int(timm.get_pretrained_cfg_value(architecture, "num_classes") or 0)
    weights = torchvision.models.get_model_weights(architecture)[TORCHVISION_WEIGHTS]
    return len(weights.meta["categories"])


def expected_normalisation(architecture: str) -> Normalisation:
    if is_timm(architecture):
        import timm

        config = timm.models.get_pretrained_cfg(architecture)
        assert config
        return Normalisation(tuple(config.mean), tuple(config.std))
    preset = torchvision.models.get_model_weights(architecture)[TORCHVISION_WEIGHTS].transforms()
    return Normalisation(tuple(preset.mean), tuple(preset.std))


def _network(architecture: str, classes: int) -> tuple[nn.Module, nn.Linear | nn.Conv2d]:
    """The network and its last layer, which in SqueezeNet is a convolution."""
    check_name(architecture)
    if is_timm(architecture):
        import timm

        net = timm.create_model(architecture, num_classes=classes)
        head = net.get_classifier()  # type: ignore[operator]
    else:
        net = torchvision.models.get_model(architecture, num_classes=classes)
        head = [m for m in net.modules() if isinstance(m, nn.Linear | nn.Conv2d)][-1]
    if not isinstance(head, nn.Linear | nn.Conv2d) or len(head.weight) != classes:
        raise UserError(f"{architecture} has no single last layer that could be replaced.")
    return net, head


class Classifier(nn.Module):
    """Takes RGB in 0..1, and gives logits and the pooled features that they come from."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, architecture: str, classes: int, normalisation: Normalisation) -> None:
        super().__init__()
        self.architecture, self.normalisation = architecture, normalisation
        self.net, head = _network(architecture, classes)
        self.head_name = next(name for name, m in self.net.named_modules() if m is head)
        self.width = head.weight.shape[1]
        for name, values in (("mean", normalisation.mean), ("deviation", normalisation.deviation)):
            self.register_buffer(name, torch.tensor(values).view(3, 1, 1), persistent=False)

    @property
    def head(self) -> nn.Module:
        return self.net.get_submodule(self.head_name)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        seen: list[Tensor] = []
        # SqueezeNet's dropout lies between its features and its last layer.
        tap = (
            self.net.classifier
            if isinstance(self.net, torchvision.models.SqueezeNet)
            else self.head
        )
        with tap.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
            logits = self.net((images - self.mean) / self.deviation)
        return logits, seen[0].mean(dim=(2, 3)) if seen[0].ndim == 4 else seen[0]


def pretrained(
    architecture: str, weights: Mapping[str, Tensor], classes: int, seed: int
) -> Classifier:
    """Everything but the head comes from `weights`. Runs with one seed share the head's start."""
    check_name(architecture)
    torch.manual_seed(derive_seed(seed, "head"))
    model = Classifier(architecture, classes, expected_normalisation(architecture))
    prefix = f"{model.head_name}."
    body = {key: value for key, value in weights.items() if not key.startswith(prefix)}
    load_all(model.net, body | model.head.state_dict(prefix=prefix), architecture)
    return model


def check_runs(model: Classifier, size: int) -> None:
    """Refuse networks with a fixed input size, or with extra outputs in training."""
    try:
        with torch.no_grad():
            logits, features = model.train()(torch.rand(2, 3, size, size))
    except (AssertionError, RuntimeError, ValueError) as error:
        raise UserError(
            f"{model.architecture} cannot take train.image_size {size}: {first_line(error)}"
        ) from error
    if not isinstance(logits, Tensor) or features.shape != (2, model.width):
        raise UserError(f"{model.architecture} has several heads, which shapebias cannot train.")
