"""A trained model as an ONNX file, which is checked against PyTorch."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

import torch
from torch import Tensor, nn

from shapebias.common.errors import UserError, first_line
from shapebias.common.parallel import thread_count
from shapebias.models.given.model import optional_library
from shapebias.models.trained import TrainedModel
from shapebias.spec.exports import ONNX, SCRIPT

OPSET = 18  # The oldest that the exporter writes without converting.
INPUT, OUTPUT = "images", "probabilities"
TOLERANCE = 1e-3  # No probability may differ from PyTorch's by more.


def check_libraries() -> None:
    for name in ("onnxscript", "onnxruntime"):
        optional_library(name, "onnx")


def write_onnx(model: TrainedModel, folder: Path, images: Tensor) -> str:
    """Write the file and its script, and return a sentence on the check with `images`."""
    network = nn.Sequential(model, nn.Softmax(dim=1)).eval()
    try:
        with _quiet():
            program = torch.onnx.export(
                network,
                (torch.zeros(2, 3, model.size, model.size),),
                input_names=[INPUT],
                output_names=[OUTPUT],
                opset_version=OPSET,
                dynamic_shapes=({0: "batch"},),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise UserError(
            f"PyTorch cannot convert {model.classifier.architecture} to ONNX: "
            f"{first_line(error.__cause__ or error)}. Export it without --onnx."
        ) from error
    assert program
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # These hold stack traces, with the paths of this machine.
    program.model.metadata_props.update(_metadata(model))
    program.save(folder / ONNX)
    (folder / SCRIPT).write_bytes(files(__package__).joinpath(SCRIPT).read_bytes())
    difference = _largest_difference(network, folder / ONNX, images)
    if not difference <= TOLERANCE:  # NaN fails too.
        raise UserError(
            f"The probabilities of the ONNX file differ from PyTorch's by up to {difference:.2g}, "
            "so nothing was written. Export the model without --onnx."
        )
    return (
        f"On {len(images)} real images, the probabilities of {ONNX} differ from PyTorch's by "
        f"at most {difference:.1g}."
    )


def _metadata(model: TrainedModel) -> dict[str, str]:
    framing = model.preprocessing.framing
    about = {
        "classes": model.classes,
        "image_size": model.size,
        "shorter_side": framing.shorter_side if framing.crop else None,
        # The network normalises its input itself. These tell other programs not to do so again.
        "mean": [0, 0, 0],
        "std": [1, 1, 1],
        "calibration": model.calibration and model.calibration._asdict(),
    }
    return {key: json.dumps(value, ensure_ascii=False) for key, value in about.items()}


@torch.no_grad()
def _largest_difference(network: nn.Module, file: Path, images: Tensor) -> float:
    runtime = optional_library("onnxruntime", "onnx")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = thread_count()
    try:
        session = runtime.InferenceSession(file, options, ["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime raises its own types of error.
        raise UserError(f"onnxruntime cannot run the ONNX file: {first_line(error)}") from error
    differences = []
    for batch in (images[:1], *images.split(8)):
        (found,) = session.run(None, {INPUT: batch.contiguous().numpy()})
        differences.append((torch.from_numpy(found) - network(batch)).abs().max())
    return float(torch.stack(differences).max())


@contextmanager
def _quiet() -> Iterator[None]:
    """Hide the exporter's warnings about its own internals. The file is checked instead."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)
