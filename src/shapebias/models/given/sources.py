"""Opening a trained classifier from a run, a file, a folder, a name or a function."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch

from shapebias.common.errors import UserError
from shapebias.common.files import read_json
from shapebias.common.hardware.devices import channels_last
from shapebias.models import classifier, trained
from shapebias.models.given import checkpoints, functions, hub_models, onnx_files, zero_shot
from shapebias.models.given.model import GivenModel, architecture_of
from shapebias.spec import exports, records
from shapebias.spec.config.given import Given

FILE_ENDINGS = (".pt", ".pth", ".pt2", ".ckpt", ".onnx", "tensors", ".py")


def open_given(given: Given, device: torch.device) -> GivenModel:
    """Open a model. The user's size, framing and normalisation override its own."""
    opener = opener_of(given)
    if given.architecture and opener is not checkpoints.open_checkpoint:
        raise UserError(f"Give an architecture only for a checkpoint file, not {given.model}.")
    try:
        model = opener(given, device)
    except UserError as error:
        if opener in (_open_run, functions.open_function):
            raise
        raise UserError(f"{error}\n\n{functions.example_for(given.path)}") from error
    if given.size and isinstance(model.network, torch.nn.Module):
        classifier.check_patches(model.network, given.size, f"{given.model} cannot take the size")
    return replace(
        model,
        preprocessing=model.preprocessing.with_options(given),
        architecture=model.architecture or architecture_of(model.network),
    )


def opener_of(given: Given) -> Callable[[Given, torch.device], GivenModel]:
    path = given.path
    if not path:
        name = given.model.removesuffix(f":{given.function}")
        is_path = name.startswith((".", "/", "~", "local-dir:")) or name.count("/") > 1
        if given.architecture or is_path or name.endswith(FILE_ENDINGS):
            raise UserError(f"{Path(name).absolute()} does not exist.")
        if zero_shot.is_clip(given):
            return zero_shot.open_clip_model
        if name.startswith(("hf-hub:", "hf_hub:", "timm/")):
            return hub_models.open_timm
        return hub_models.open_transformers if "/" in name else checkpoints.open_published
    if given.function:
        return functions.open_function
    if path.name == records.RUN or (path / records.RUN).exists() or exports.read_config(path):
        return _open_run
    if path.suffix == ".py" or functions.program_loader(path):
        raise UserError(
            f"{path} holds a program, which shapebias runs only if you name a function.\n\n"
            + functions.example_for(None if path.suffix == ".py" else path)
        )
    if path.is_file():
        is_onnx = path.suffix.lower() == ".onnx"
        return onnx_files.open_onnx if is_onnx else checkpoints.open_checkpoint
    if zero_shot.is_clip(given):
        return zero_shot.open_clip_model
    if not (path / exports.CONFIG).exists():
        raise UserError(
            f"{path} holds neither a run's {records.RUN} nor a model's {exports.CONFIG}.\n\n"
            + functions.example_for(path)
        )
    config = read_json(path / exports.CONFIG)
    is_timm = "architecture" in config and "model_type" not in config
    return hub_models.open_timm if is_timm else hub_models.open_transformers


def _open_run(given: Given, device: torch.device) -> GivenModel:
    assert given.path
    run = trained.load(given.path)
    channels_last(run, device)
    net, architecture = run.classifier.net, run.classifier.architecture
    return GivenModel(
        given.model, net, run.preprocessing, run.classes, architecture, is_own_run=True
    )
