"""This module opens a trained classifier from a run, a file, a folder or a published name."""

import importlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from shapebias.common.errors import UserError, first_few, first_line
from shapebias.common.files import read_json
from shapebias.data.transforms.framing import Framing
from shapebias.models import classifier, timm_folders, trained
from shapebias.models.given.model import GivenModel, architecture_of
from shapebias.models.libraries import Timm, library_of
from shapebias.models.preprocessing import GUESSED, IMAGENET, UNSCALED, Normalisation, Preprocessing
from shapebias.models.published import default_weights
from shapebias.models.weight_files import read_state
from shapebias.spec import records
from shapebias.spec.config.given import Given
from shapebias.spec.constants import USUAL_CROP

# A transformers image processor with these settings only resizes, crops and normalises, which are
# the steps that we can reproduce.
PLAIN_PROCESSOR = {
    **dict.fromkeys(("do_flip_channel_order", "rescale_offset", "include_top"), False),
    **{"do_rescale": True, "rescale_factor": 1 / 255},
}


def open_given(given: Given, device: torch.device) -> GivenModel:
    """Open a user's model. The user's size, framing and normalisation override the model's own."""
    opener = _opener(given)
    if given.architecture and opener is not _checkpoint:
        raise UserError(f"Give an architecture only for a checkpoint file, not {given.model}.")
    model = opener(given, device)
    if given.size and isinstance(model.network, torch.nn.Module):
        classifier.check_patches(model.network, given.size, f"{given.model} cannot take the size")
    return replace(
        model,
        preprocessing=model.preprocessing.with_options(given),
        architecture=model.architecture or architecture_of(model.network),
    )


def _opener(given: Given) -> Callable[[Given, torch.device], GivenModel]:
    """Return the function that opens this kind of model, judging by its name or its files."""
    path = given.path
    if not path:
        if given.architecture or given.model.endswith((".pt", ".pth", ".ckpt", ".onnx", "tensors")):
            raise UserError(f"{Path(given.model).absolute()} does not exist.")
        if given.model.startswith(("hf-hub:", "hf_hub:", "timm/")):
            return _timm
        if given.model.startswith((".", "/", "~", "local-dir:")) or given.model.count("/") > 1:
            raise UserError(f"{Path(given.model).absolute()} does not exist.")
        return _transformers if "/" in given.model else _published
    if path.name == records.RUN or (path / records.RUN).exists():
        return _run
    if path.is_file():
        return _onnx if path.suffix.lower() == ".onnx" else _checkpoint
    if not (path / "config.json").exists():
        raise UserError(f"{path} holds neither a run's {records.RUN} nor a model's config.json.")
    return _timm if "architecture" in read_json(path / "config.json") else _transformers


def _run(given: Given, device: torch.device) -> GivenModel:
    assert given.path
    run = trained.load(given.path).to(device)
    net, architecture = run.classifier.net, run.classifier.architecture
    return GivenModel(given.model, net, run.preprocessing, run.classes, architecture)


def _checkpoint(given: Given, device: torch.device) -> GivenModel:
    assert given.path
    if not given.architecture:
        raise UserError(
            f"A checkpoint does not say which network it is for. Give the architecture of "
            f"{given.model}, as in `--architecture resnet18`."
        )
    model = open_weights(given.model, given.architecture, given.path, device)
    return replace(model, preprocessing=replace(model.preprocessing, assumed=GUESSED))


def _published(given: Given, device: torch.device) -> GivenModel:
    classifier.check_name(given.model)
    return open_weights(given.model, given.model, default_weights(given.model, "MODEL"), device)


def open_weights(title: str, architecture: str, file: Path, device: torch.device) -> GivenModel:
    """Open a file of weights for a torchvision or timm architecture, with its own last layer."""
    if architecture not in library_of(architecture).names():
        architecture = Timm.with_default_tag(architecture)
    net = classifier.with_own_head(architecture, read_state(file)).to(device).net
    return GivenModel(title, net, library_of(architecture).preprocessing(), None, architecture)


def _timm(given: Given, device: torch.device) -> GivenModel:
    import timm

    folder = given.path or timm_folders.download(given.model.rpartition(":")[2])
    try:
        net: Any = timm.create_model(f"local-dir:{folder}", pretrained=True)
    except Exception as error:  # Missing or unsupported files raise many types of error.
        raise UserError(f"timm cannot open {given.model}: {first_line(error)}") from error
    preprocessing, names = (
        Timm.preprocessing_in(net.pretrained_cfg),
        net.pretrained_cfg.get("label_names"),
    )
    return GivenModel(given.model, net.eval().to(device), preprocessing, names)


def _extra(module: str, extra: str) -> Any:
    """Import an optional dependency, or tell the user which extra of shapebias installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UserError(
            f"This model needs {module}. Install that package, or shapebias's extra `{extra}`."
        ) from error


def _transformers(given: Given, device: torch.device) -> GivenModel:
    library, name = _extra("transformers", "transformers"), str(given.path or given.model)
    safely = {"trust_remote_code": False}
    try:
        net, loading = library.AutoModelForImageClassification.from_pretrained(
            name, output_loading_info=True, **safely
        )
    except Exception as error:  # Missing or unsupported files raise many types of error.
        raise UserError(f"transformers cannot open {name}: {first_line(error)}") from error
    if any("num_batches_tracked" not in key for key in loading["missing_keys"]):
        raise UserError(f"{name} is not a trained classifier: some of its layers have no weights.")
    names = [label for _, label in sorted(net.config.id2label.items())]
    framing = Framing(getattr(net.config, "image_size", 224), None, "bilinear")
    stated = None if names[0] == "LABEL_0" else names
    guess = Preprocessing(framing, IMAGENET, GUESSED)
    model = GivenModel(name, net.eval().to(device), guess, stated, net.config.model_type)
    try:
        processor = library.AutoImageProcessor.from_pretrained(name, **safely).to_dict()
    except OSError:  # The model was saved without an image processor.
        return model
    if unusual := [
        key for key, plain in PLAIN_PROCESSOR.items() if processor.get(key, plain) != plain
    ]:
        raise UserError(
            f"The image processor of {name} sets {first_few(unusual)}, which shapebias does not "
            "support. Pass `shapebias.audit` a function that preprocesses and calls the model."
        )
    scaling = UNSCALED
    if processor.get("do_normalize"):
        scaling = Normalisation(tuple(processor["image_mean"]), tuple(processor["image_std"]))
    return replace(model, preprocessing=Preprocessing(_framing_of(processor), scaling))


def _framing_of(processor: dict[str, Any]) -> Framing:
    """Return the resizing and cropping that a transformers image processor's settings describe."""
    size, resampling = (
        processor["size"],
        {3: "bicubic"}.get(processor.get("resample", 2), "bilinear"),
    )
    side = size.get("shortest_edge") or size["height"]
    if processor.get("do_center_crop"):
        kept = processor["crop_size"]["height"]
        return Framing(kept, kept / side, resampling)
    # ConvNeXt's processor, which the ResNets share, crops only below 384 px.
    share = processor.get("crop_pct") if side < 384 else None
    return Framing(side, side / int(side / share) if share else None, resampling)


def _onnx(given: Given, _: torch.device) -> GivenModel:
    runtime = _extra("onnxruntime", "onnx")
    try:
        options = runtime.SessionOptions()
        options.add_session_config_entry("session.set_denormal_as_zero", "1")
        session = runtime.InferenceSession(given.path, options, ["CPUExecutionProvider"])
        (port,) = session.get_inputs()
        batch, *shape = port.shape
        channels_last = shape[0] != 3 and shape[2] == 3
    except Exception as error:  # onnxruntime raises its own types of error.
        raise UserError(
            f"{given.model} is not an ONNX model with a single image input: {first_line(error)}"
        ) from error

    def network(images: Tensor) -> Tensor:
        """Run the ONNX model on the images, padding each batch if the batch size is fixed."""
        images = (images.permute(0, 2, 3, 1) if channels_last else images).cpu()
        rows = []
        for part in images.split(batch if isinstance(batch, int) else len(images)):
            filled = part[torch.arange(batch) % len(part)] if isinstance(batch, int) else part
            try:
                output = session.run(None, {port.name: filled.contiguous().numpy()})[0]
            except Exception as error:
                raise RuntimeError(error) from error
            rows.append(torch.from_numpy(output)[: len(part)])
        return torch.cat(rows)

    size = shape[1] if isinstance(shape[1], int) else 224
    guess = Preprocessing(Framing(size, USUAL_CROP, "bilinear"), IMAGENET, GUESSED)
    return GivenModel(given.model, network, guess)
