"""Reads weight files in the usual formats, and checks that they fit a network."""

import argparse
import zipfile
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from shapebias.common.errors import UserError, first_few, first_line

State = dict[str, Tensor]
# If a checkpoint holds several sets of weights, we use the first of these keys that it has.
MODEL_KEYS = ("state_dict", "model_state_dict", "model", "net")


class _InertType(type):
    def __call__(cls, *_: object) -> Any:
        return object.__new__(cls)  # type: ignore[arg-type]


class _Inert(metaclass=_InertType):
    """Stands in for a pickle's unknown classes and functions, so that none is run."""

    def __new__(cls, *_: object) -> Any:
        return OrderedDict()  # This accepts both the attributes and the items of the saved object.

    def __setstate__(self, _: object) -> None: ...


class Checkpoint(NamedTuple):
    state: State
    key: str  # under which the file holds `state`, or empty
    content: object  # all that the file holds


class ZeroWeights(TorchFunctionMode):
    """Makes the random parameters of new networks zero. Drawing them takes seconds for a ViT.

    Use it only if every parameter is then loaded or set. A network of zeros cannot learn.
    """

    def __torch_function__(
        self, function: Any, types: object, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if getattr(function, "__name__", "").endswith(("uniform_", "normal_", "erfinv_")):
            tensor = args[0] if args else kwargs["tensor"]
            if isinstance(tensor, nn.Parameter):
                return nn.init.zeros_(tensor)
        return function(*args, **kwargs)


def read_state(path: Path) -> State:
    """Read a `.safetensors` file, or the model's weights in any file from `torch.save`."""
    return read_checkpoint(path, MODEL_KEYS).state


def read_checkpoint(path: Path, keys: Sequence[str]) -> Checkpoint:
    """Read a checkpoint. If it has several state dicts, take the first that is in `keys`."""
    if not path.is_file():
        raise UserError(f"The weights file {path} does not exist.")
    try:
        if path.suffix == ".safetensors":
            with safe_open(path, "pt") as file:
                return Checkpoint(load_file(path), "", file.metadata())
        content = _unpickle(path)
    except Exception as error:  # A truncated pickle can raise many types of error.
        raise UserError(
            f"The weights file {path} ({path.stat().st_size:,} bytes) is cut off, or holds more "
            "than weights and plain values. Fetch it again, or save `model.state_dict()` alone. "
            f"({first_line(error).partition('. ')[0]})"
        ) from error
    found = dict(_states_in(content, ""))
    if len(found) > 1:
        found = next(({key: found[key]} for key in keys if key in found), found)
    if len(found) != 1:
        what = f"several sets of weights ({first_few(found)})" if found else "no weights"
        raise UserError(f"{path} holds {what}. Save one `model.state_dict()` alone.")
    ((key, state),) = found.items()
    return Checkpoint(state, key, content)


def _unpickle(path: Path) -> object:
    """Read a `torch.save` file with PyTorch's restricted loader, which runs no pickled code."""
    names = torch.serialization.get_unsafe_globals_in_checkpoint
    foreign = names(path) if zipfile.is_zipfile(path) else []
    allowed: list[Any] = [argparse.Namespace]
    allowed += [(_empty if name == "collections.defaultdict" else _Inert, name) for name in foreign]
    with torch.serialization.safe_globals(allowed):
        return torch.load(path, map_location="cpu", weights_only=True)


def _empty(*_: object) -> dict[object, object]:
    return {}


def _states_in(content: object, name: str) -> Iterator[tuple[str, State]]:
    """Yield the dotted key and the content of each state dict inside a checkpoint."""
    if hasattr(content, "_modules"):  # `torch.save(model)` stores a whole model.
        yield name, dict(_tensors_of(content, ""))
    elif isinstance(content, Mapping) and all(isinstance(key, str) for key in content):
        if content and all(isinstance(value, Tensor) for value in content.values()):
            if any(value.ndim > 1 for value in content.values()):  # It is no dict of metrics.
                yield name, dict(content)
        else:
            for key, value in content.items():
                yield from _states_in(value, f"{name}.{key}" if name else key)


def _tensors_of(module: Any, prefix: str) -> Iterator[tuple[str, Tensor]]:
    """Yield the name and value of each tensor that an unpickled module's state dict would hold."""
    for key, value in (*module._parameters.items(), *module._buffers.items()):
        if value is not None and key not in getattr(module, "_non_persistent_buffers_set", ()):
            yield prefix + key, value.detach()
    for key, child in module._modules.items():
        if child is not None:
            yield from _tensors_of(child, f"{prefix}{key}.")


def load_all(
    module: nn.Module, state: Mapping[str, Tensor], name: str, unused: tuple[str, ...] = ()
) -> None:
    """Load finite weights that match a module exactly, but for keys with a prefix in `unused`."""
    given = {key: value for key, value in state.items() if not key.startswith(unused)}
    own = module.state_dict()
    problems = {
        "lack": [key for key in own if key not in given and "num_batches_tracked" not in key],
        "have the extra": [key for key in given if key not in own],
        "have a different shape for": [
            k for k in given if k in own and given[k].shape != own[k].shape
        ],
        "hold NaN or infinity in": [key for key in given if not given[key].isfinite().all()],
    }
    for problem, keys in problems.items():
        if keys:
            raise UserError(f"These are not weights for {name}: they {problem} {first_few(keys)}.")
    module.load_state_dict(given)
