"""torchvision and timm behind the same methods. An architecture's name says which one it needs."""

import logging
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import torchvision
from torch import nn

from shapebias.common.errors import first_line
from shapebias.models import clip, hub
from shapebias.models.library_transforms import preprocessing_of
from shapebias.models.preprocessing import Normalisation, Preprocessing
from shapebias.models.weight_files import State, ZeroWeights, read_state
from shapebias.spec.registry.model_sources import (
    SAVED_TAG,
    TORCHVISION_IN_TIMM,
    TORCHVISION_WEIGHTS,
    is_clip,
    source_of,
)

# These options build GoogLeNet and Inception v3 as their published weights expect, but without the
# auxiliary heads that only training uses.
INCEPTION = {"aux_logits": False, "transform_input": True, "init_weights": False}

log = logging.getLogger(__name__)


def library_of(architecture: str) -> "Torchvision | Timm":
    kind: type[Timm] = resolve_name(f"shapebias.models.{source_of(architecture).library}")
    return kind(architecture)


def read_pretrained(path: Path, architecture: str) -> State:
    """Read a network's weights. Of open_clip's file, timm takes the image encoder."""
    if path.name != clip.WEIGHTS:
        return read_state(path)
    with ZeroWeights():
        net = _timm().create_model(architecture, True, pretrained_cfg_overlay={"file": str(path)})
    return dict(net.state_dict())


@dataclass(frozen=True)
class Torchvision:
    architecture: str

    @staticmethod
    def names() -> list[str]:
        return list(torchvision.models.list_models(torchvision.models))

    @property
    def _weights(self) -> Any:
        return torchvision.models.get_model_weights(self.architecture)[TORCHVISION_WEIGHTS]

    @property
    def _options(self) -> dict[str, Any]:
        return INCEPTION if self.architecture in ("googlenet", "inception_v3") else {}

    def resize(self, net: nn.Module, size: int) -> None:
        """Do nothing, as none of these networks can be adapted to another size."""

    def arguments_at(self, net: nn.Module, size: int) -> dict[str, Any]:
        """Return the arguments that rebuild a network that was trained at `size` px."""
        return self._options

    def network(self, classes: int, **options: Any) -> tuple[nn.Module, nn.Module]:
        """Return the network with random weights, and its last layer."""
        options |= self._options
        net = torchvision.models.get_model(self.architecture, num_classes=classes, **options)
        # In SqueezeNet the last layer is a convolution.
        return net, [m for m in net.modules() if isinstance(m, nn.Linear | nn.Conv2d)][-1]

    def preprocessing(self) -> Preprocessing:
        preset = self._weights.transforms()
        resized, resampling = preset.resize_size[0], preset.interpolation.value
        name = f"torchvision's transform (shorter side to {resized} px, then the centre)"
        return preprocessing_of(preset, name, resampling)

    def normalisation(self) -> Normalisation:
        preset = self._weights.transforms()
        return Normalisation(tuple(preset.mean), tuple(preset.std))

    def published_classes(self) -> int:
        return len(self._weights.meta["categories"])

    def download(self) -> State:
        try:
            net = torchvision.models.get_model(self.architecture, weights=TORCHVISION_WEIGHTS)
        except Exception as error:  # Refused, partial and corrupt downloads raise different errors.
            same = TORCHVISION_IN_TIMM.get(self.architecture)
            if not same:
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
    import timm  # The import is slow, and the paper's models do not need timm.

    return timm


@dataclass(frozen=True)
class Timm:
    architecture: str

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
        """Adapt a fixed-size transformer by resampling its position embedding."""
        fixed = self._config.fixed_input_size and self._config.input_size[-1] != size
        if fixed and hasattr(net, "set_input_size"):
            net.set_input_size(img_size=(size, size))

    def arguments_at(self, net: nn.Module, size: int) -> dict[str, Any]:
        is_resized = self._config.fixed_input_size and hasattr(net, "set_input_size")
        return {"img_size": [size, size]} if is_resized else {}

    def preprocessing(self) -> Preprocessing:
        return self.preprocessing_in(self._config.to_dict())

    def normalisation(self) -> Normalisation:
        return Normalisation(tuple(self._config.mean), tuple(self._config.std))

    @staticmethod
    def preprocessing_in(pretrained_cfg: dict[str, Any]) -> Preprocessing:
        """Return the preprocessing that calls timm's own transform for a `pretrained_cfg`."""
        config = _timm().data.resolve_data_config(pretrained_cfg=pretrained_cfg)
        channels = config["input_size"][0]
        for key in ("mean", "std"):  # A grey model may inherit the three values of a colour model.
            if len(config[key]) != channels:
                config[key] = (sum(config[key]) / len(config[key]),) * channels
        transform, mode = _timm().data.create_transform(**config), "L" if channels == 1 else "RGB"
        name = "timm's transform (crop_mode {crop_mode}, crop_pct {crop_pct:g})".format(**config)
        resampling = config["interpolation"]
        return preprocessing_of(lambda image: transform(image.convert(mode)), name, resampling)

    @staticmethod
    def with_default_tag(name: str) -> str:
        """Append the tag of timm's default weights to a name that timm knows and that has none."""
        known = "." not in name and _timm().is_model(name)
        tag = _timm().models.get_pretrained_cfg(name).tag if known else None
        return f"{name}.{tag}" if tag else name

    def published_classes(self) -> int:
        return int(self._config.num_classes or 0)

    def as_trained(self, classes: int | None = None) -> str:
        """Return the name, without a tag, of the network that these weights were trained in.

        Some CLIPs were trained with the activation QuickGELU, and their usual name builds GELU.
        timm lists exactly those under a second name. A saved model with another number of
        `classes` than the published one was fine-tuned under its own name, and keeps it.
        """
        quick = self.architecture.replace("_clip_", "_clip_quickgelu_")
        is_quick = quick in self.names() and classes in (None, self.published_classes())
        return (quick if is_quick else self.architecture).partition(".")[0]

    def repository(self) -> str:
        """Return the hub's repository of the published weights, or "" if timm names none."""
        return str(self._config.hf_hub_id or "")

    def download(self) -> State:
        if is_clip(self.architecture):  # One download then serves CLIP's text encoder too.
            folder = clip.download_clip(self.repository())
            return read_pretrained(folder / clip.WEIGHTS, self.architecture)
        name = self.repository()
        if name and not hub.is_cached(name, "model.safetensors"):
            hub.check_answers(name)
        with ZeroWeights():
            return dict(_timm().create_model(self.architecture, True).state_dict())

    def address(self) -> str:
        if repository := self.repository():
            return f"model.safetensors from https://huggingface.co/{repository}"
        return str(self._config.url)


class SavedByTimm(Timm):
    """A model whose weights, normalisation and arguments come from the files that timm saved."""

    @staticmethod
    def names() -> list[str]:
        return [name + SAVED_TAG for name in _timm().list_models()]

    def resize(self, net: Any, size: int) -> None:
        if self._config.fixed_input_size and hasattr(net, "set_input_size"):
            net.set_input_size(img_size=(size, size))
