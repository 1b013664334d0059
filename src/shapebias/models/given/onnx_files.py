"""An ONNX file, which runs on the CPU through onnxruntime."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from shapebias.common.errors import UserError, first_line
from shapebias.common.parallel import thread_count
from shapebias.data.transforms.framing import CROPS, Framing
from shapebias.models.given.model import GivenModel, optional_library
from shapebias.models.given.stated import Stated
from shapebias.models.preprocessing import BYTES, GUESSED, IMAGENET, SIZE, UNSCALED, Preprocessing
from shapebias.spec.config.given import Given

DTYPES = {
    "tensor(float)": torch.float32,
    "tensor(float16)": torch.float16,
    "tensor(double)": torch.float64,
    "tensor(uint8)": torch.uint8,
}


def open_onnx(given: Given, _: torch.device) -> GivenModel:
    runtime = optional_library("onnxruntime", "onnx")
    try:
        options = runtime.SessionOptions()
        options.intra_op_num_threads = thread_count()
        options.add_session_config_entry("session.set_denormal_as_zero", "1")
        session = runtime.InferenceSession(given.path, options, ["CPUExecutionProvider"])
        (port,) = session.get_inputs()
        batch, *shape = port.shape
        channels_last, dtype = shape[0] not in (1, 3) and shape[2] in (1, 3), DTYPES[port.type]
        channels, height, width = [shape[2], *shape[:2]] if channels_last else shape
    except Exception as error:  # onnxruntime raises its own types of error.
        raise UserError(
            f"{given.model} is not an ONNX model with a single image input: {first_line(error)}"
        ) from error
    names = [output.name.lower() for output in session.get_outputs()]

    def run(images: Tensor) -> list[Any]:
        padded = images[torch.arange(batch) % len(images)] if isinstance(batch, int) else images
        padded = padded.round().clamp(0, 255) if dtype == torch.uint8 else padded
        outputs = session.run(None, {port.name: padded.to(dtype).contiguous().numpy()})
        return [output[: len(images)] for output in outputs]

    def network(images: Tensor) -> dict[str, np.ndarray]:
        images = (images.permute(0, 2, 3, 1) if channels_last else images).cpu()
        parts = map(run, images.split(batch if isinstance(batch, int) else len(images)))
        return dict(zip(names, map(_joined, zip(*parts, strict=True)), strict=True))

    stated = Stated(session.get_modelmeta().custom_metadata_map)
    guess = _usual_preprocessing(stated, dtype)
    preprocessing = stated.applied_to(guess.in_grey() if channels == 1 else guess)
    if isinstance(height, int) and isinstance(width, int):
        own_width = None if width == height else width
        framing = replace(preprocessing.framing, size=height, width=own_width)
        preprocessing = replace(
            preprocessing, framing=framing, assumed=preprocessing.assumed - {SIZE}
        )
    model = GivenModel(given.model, network, preprocessing)
    images = replace(model, preprocessing=preprocessing.with_options(given)).trial_images()
    return replace(model, classes=stated.classes(model.scores(images[:1]).shape[1]))


def _usual_preprocessing(stated: Stated, dtype: torch.dtype) -> Preprocessing:
    """Return that of our own exports or of Ultralytics, or else guess the most common one."""
    shape, shorter_side = stated.shape(), next(stated.under("shorterside"), None)
    if shape and shorter_side:  # It is "null" for a model that resizes the whole image.
        crop = shape[0] / shorter_side if isinstance(shorter_side, int) else None
        return Preprocessing(Framing(shape[0], crop), UNSCALED)
    if "Ultralytics" in stated.under("author"):
        return Preprocessing(Framing(224, CROPS["center"], "bilinear"), UNSCALED)
    scaling = BYTES if dtype == torch.uint8 else IMAGENET
    return Preprocessing(Framing(224, CROPS["crop"], "bilinear"), scaling, GUESSED)


def _joined(batches: tuple[Any, ...]) -> np.ndarray:
    """Join an output's batches. Some converters give a dict of scores for each image."""
    rows = [row for batch in batches for row in batch]
    return np.array([list(row.values()) if isinstance(row, dict) else row for row in rows])
