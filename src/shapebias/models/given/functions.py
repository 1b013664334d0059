"""A model that is given as `file.py:function`, which runs the user's code."""

import contextlib
import importlib.util
import sys
import traceback
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx, nn
from torch.utils._pytree import tree_map

from shapebias.common.errors import UserError, first_line
from shapebias.data.transforms.framing import CROPS, Framing
from shapebias.models.given.model import GivenModel, architecture_of, evaluation_mode
from shapebias.models.given.stated import class_names
from shapebias.models.preprocessing import FRAMING, GUESSED, SIZE, UNSCALED, Preprocessing
from shapebias.models.trained import TrainedModel
from shapebias.spec.config.given import Given

EXAMPLE = """\
For any other model, write a function that returns it, and give `model.py:load` as the model:

    # model.py
    import torch
    from torchvision.transforms import Normalize

    def load():
{}
        normalise = Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])  # as in your training
        model = torch.nn.Sequential(normalise, net)  # from RGB in 0..1, (N, 3, H, W), to logits
        model.size, model.framing = 224, "crop"  # or "squash", or "center"
        return model"""
FROM_CODE = "        net = ...  # Build your network here."


def example_for(path: Path | None) -> str:
    """Return code for an error message, which shows how a function would load this file."""
    if not (path and path.is_file()):
        return EXAMPLE.format(FROM_CODE)
    if loader := program_loader(path):
        return EXAMPLE.format(f"        net = {loader.format(repr(str(path)))}")
    loading = f"        net.load_state_dict(torch.load({str(path)!r}, map_location='cpu'))"
    return EXAMPLE.format(f"{FROM_CODE}\n{loading}")


def program_loader(path: Path) -> str | None:
    """Return the code that loads a TorchScript or `torch.export` file, or None for other files."""
    if path.suffix == ".pt2":
        return "torch.export.load({}).module()"
    with contextlib.suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        if any(name.endswith("/constants.pkl") for name in archive.namelist()):
            return "torch.jit.load({}, map_location='cpu')"
    return None


def open_function(given: Given, device: torch.device) -> GivenModel:
    """Call the user's function. A model that is no `nn.Module` gets its images on the CPU."""
    assert given.path
    assert given.function
    file = given.path.resolve()
    spec = importlib.util.spec_from_file_location(f"given_{file.stem}", file)
    assert spec
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(file.parent))  # The file may import the modules that lie beside it.
    try:
        with contextlib.redirect_stdout(sys.stderr):  # Standard output may have to be JSON.
            # Python's cache of compiled files would miss an edit within the same second.
            exec(compile(file.read_bytes(), file, "exec"), vars(module))
            made = getattr(module, given.function)()
    except Exception as error:  # The user's code can raise any type of error.
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(file)]
        place = f"{given.path}, line {lines[-1]}" if lines else given.path
        raise UserError(f"{place}: {type(error).__name__}: {first_line(error)}") from error
    if not callable(made):
        raise UserError(f"{given.model} returns {type(made).__name__} instead of a model.")
    if not isinstance(made, nn.Module):
        return of_callable(given.model, made, "cpu")
    _move(made, device)
    return of_callable(given.model, made)


def _move(model: nn.Module, device: torch.device) -> None:
    """Move a model, with what `Module.to` misses: plain tensors, and `torch.export`'s devices."""

    def moved(argument: Any) -> Any:
        return device if isinstance(argument, torch.device) else argument

    for module in model.to(device).modules():
        for name, value in vars(module).items():
            if isinstance(value, Tensor):
                vars(module)[name] = value.to(device)
        if isinstance(module, fx.GraphModule):
            for node in module.graph.nodes:
                node.args, node.kwargs = tree_map(moved, (node.args, dict(node.kwargs)))
            module.recompile()


def of_callable(title: str, model: Any, device: str | None = None) -> GivenModel:
    """Wrap a callable from RGB in 0..1 to scores. It may have `classes`, `size` and `framing`."""

    def network(images: Tensor) -> object:
        weights = model.parameters() if isinstance(model, nn.Module) else ()
        like = next((each for each in weights if each.is_floating_point()), images.to(device))
        with evaluation_mode(model), contextlib.redirect_stdout(sys.stderr):
            return model(images.to(like))

    if isinstance(model, TrainedModel):  # Such a model normalises its own input.
        preprocessing = replace(model.preprocessing, normalisation=UNSCALED)
        architecture = model.classifier.architecture
        return GivenModel(
            title, network, preprocessing, model.classes, architecture, is_own_run=True
        )
    stated: dict[str, Any] = {name: getattr(model, name, None) for name in (SIZE, FRAMING)}
    stated = {name: value for name, value in stated.items() if value is not None}
    sides, framing = np.ravel(stated.get(SIZE, 224))[-2:], stated.get(FRAMING, "squash")
    if sides.dtype.kind not in "iu" or not isinstance(framing, str) or framing not in CROPS:
        raise UserError(
            f"{title} states {stated}. Its size must be a number or (height, width), and its "
            f"framing one of {', '.join(CROPS)}."
        )
    width = int(sides[-1]) if sides[-1] != sides[0] else None
    own = Framing(int(sides[0]), CROPS[framing], "bilinear", width)
    preprocessing = Preprocessing(own, UNSCALED, GUESSED - set(stated))
    names = class_names(getattr(model, "classes", None))
    return GivenModel(
        title, network, preprocessing, names, architecture_of(model), is_callable=True
    )
