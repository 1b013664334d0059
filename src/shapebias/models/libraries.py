"""The libraries that models come from. `spec/registry/model_sources.py` says which has a name."""

import logging
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

import torchvision
from torch import nn

from shapebias.common.errors import first_line
from shapebias.data.transforms.framing import Framing
from shapebias.models.preprocessing import Normalisation, Preprocessing
from shapebias.models.weight_files import State
from shapebias.spec.constants import USUAL_CROP
from shapebias.spec.registry.model_sources import (
    SAVED_TAG,
    TORCHVISION_IN_TIMM,
    TORCHVISION_WEIGHTS,
    source_of,
)

# As their weights were published, but without the heads that only training uses.
INCEPTION = {"aux_logits": False, "transform_input": True, "init_weights": False}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Library(ABC):
    """What one library knows of one model."""

    architecture: str

    @staticmethod
    @abstractmethod
    def names() -> list[str]: ...

    @abstractmethod
    def network(self, classes: int, **options: Any) -> tuple[nn.Module, nn.Module]:
        """With random weights, and its last layer."""

    def resize(self, net: nn.Module, size: int) -> None:  # noqa: B027 - most need nothing
        """Let a network that was made for one input size take another."""

    @abstractmethod
    def arguments_at(self, net: nn.Module, size: int) -> dict[str, Any]:
        """With which the library itself makes the network that we trained at this size."""

    @abstractmethod
    def preprocessing(self) -> Preprocessing:
        """Return the preprocessing with which the model's published accuracy was measured."""

    @abstractmethod
    def published_classes(self) -> int: ...

    @abstractmethod
    def download(self) -> State:
        """The pretrained weights."""

    @abstractmethod
    def address(self) -> str:
        """Where a user can fetch them by hand."""


def library_of(architecture: str) -> Library:
    kind: type[Library] = resolve_name(f"shapebias.models.{source_of(architecture).library}")
    return kind(architecture)


class Torchvision(Library):
    @staticmethod
    def names() -> list[str]:
        return list(torchvision.models.list_models(torchvision.models))

    @property
    def _weights(self) -> Any:
        return torchvision.models.get_model_weights(self.architecture)[TORCHVISION_WEIGHTS]

    @property
    def _options(self) -> dict[str, Any]:
        return INCEPTION if self.architecture in ("googlenet", "inception_v3") else {}

    def arguments_at(self, net: nn.Module, size: int) -> dict[str, Any]:
        return self._options

    def network(self, classes: int, **options: Any) -> tuple[nn.Module, nn.Module]:
        options |= self._options
        net = torchvision.models.get_model(self.architecture, num_classes=classes, **options)
        # In SqueezeNet the last layer is a convolution.
        return net, [m for m in net.modules() if isinstance(m, nn.Linear | nn.Conv2d)][-1]

    def preprocessing(self) -> Preprocessing:
        preset = self._weights.transforms()
        size = preset.crop_size[0]
        framing = Framing(size, size / preset.resize_size[0], preset.interpolation.value)
        return Preprocessing(framing, Normalisation(tuple(preset.mean), tuple(preset.std)))

    def published_classes(self) -> int:
        return len(self._weights.meta["categories"])

    def download(self) -> State:
        try:
            net = torchvision.models.get_model(self.architecture, weights=TORCHVISION_WEIGHTS)
        except Exception as error:  # a refused, cut or damaged download each fails its own way
            if not (same := TORCHVISION_IN_TIMM.get(self.architecture)):
                raise
            log.warning(
                "torchvision's download failed (%s). Taking the same weights from timm, as %s.",
                *(first_line(error), same),
            )
            return Timm(same).download()
        return dict(net.state_dict())

    def address(self) -> str:
        return str(self._weights.url)


def _timm() -> Any:
    import timm  # slow to import, and the paper's models do without it

    return timm


class Timm(Library):
    @staticmethod
    def names() -> list[str]:
        return list(_timm().list_pretrained())

    @property
    def _name(self) -> str:
        return self.architecture.removesuffix(SAVED_TAG)

    @property
    def _config(self) -> Any:
        return _timm().models.get_pretrained_cfg(self._name)

    def network(self, classes: int, **options: Any) -> tuple[nn.Module, nn.Module]:
        net = _timm().create_model(self._name, **options | {"num_classes": classes})
        return net, net.get_classifier()

    def resize(self, net: Any, size: int) -> None:
        """A transformer's position embedding is resampled."""
        fixed = self._config.fixed_input_size and self._config.input_size[-1] != size
        if fixed and hasattr(net, "set_input_size"):
            net.set_input_size(img_size=(size, size))

    def arguments_at(self, net: nn.Module, size: int) -> dict[str, Any]:
        is_resized = self._config.fixed_input_size and hasattr(net, "set_input_size")
        return {"img_size": [size, size]} if is_resized else {}

    def preprocessing(self) -> Preprocessing:
        return self.preprocessing_in(self._config.to_dict())

    @staticmethod
    def preprocessing_in(config: dict[str, Any]) -> Preprocessing:
        """Return the preprocessing that timm's `pretrained_cfg` describes."""
        size, share = config["input_size"][-1], config.get("crop_pct") or USUAL_CROP
        crop = None if config.get("crop_mode") == "squash" else size / int(size / share)
        framing = Framing(size, crop, config.get("interpolation", "bicubic"))
        return Preprocessing(framing, Normalisation(tuple(config["mean"]), tuple(config["std"])))

    @staticmethod
    def with_default_tag(name: str) -> str:
        """`vit_small_patch16_224` with its default weights' tag. Other names stay as they are."""
        known = "." not in name and _timm().is_model(name)
        tag = _timm().models.get_pretrained_cfg(name).tag if known else None
        return f"{name}.{tag}" if tag else name

    def published_classes(self) -> int:
        return int(self._config.num_classes or 0)

    def download(self) -> State:
        return dict(_timm().create_model(self.architecture, pretrained=True).state_dict())

    def address(self) -> str:
        return f"model.safetensors from https://huggingface.co/timm/{self.architecture}"


class SavedByTimm(Timm):
    """Its weights, normalisation and arguments come with the spec: see `models/timm_folders.py`."""

    @staticmethod
    def names() -> list[str]:
        return [name + SAVED_TAG for name in _timm().list_models()]

    def resize(self, net: Any, size: int) -> None:
        if self._config.fixed_input_size and hasattr(net, "set_input_size"):
            net.set_input_size(img_size=(size, size))
