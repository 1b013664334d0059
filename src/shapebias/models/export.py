"""This module exports a trained model, so that timm or torchvision can load it on its own."""

import json
import math
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from shapebias.common.errors import UserError
from shapebias.common.files import write_bytes
from shapebias.models.libraries import Timm, library_of
from shapebias.models.trained import TrainedModel
from shapebias.spec import records
from shapebias.spec.registry.model_sources import SAVED_TAG

CONFIG, CARD = "config.json", "README.md"


def export(model: TrainedModel, destination: Path, training: str) -> None:
    """Write a model's weights, config and model card into a new or empty folder.

    `training` is a phrase for the model card that says how the model was trained.
    """
    if destination.exists() and (destination.is_file() or any(destination.iterdir())):
        raise UserError(f"Nothing was written, as {destination} is not an empty folder.")
    config, library = _config(model), library_of(model.spec.model.architecture)
    templates = Environment(
        loader=PackageLoader("shapebias.models", "."), undefined=StrictUndefined, trim_blocks=True
    )
    card = templates.get_template("model_card.md").render(
        model=model,
        config=config,
        is_timm=isinstance(library, Timm),
        training=training,
        shorter=model.preprocessing.framing.shorter_side,
    )
    write_bytes(
        destination / records.MODEL, (model.folder / records.MODEL).read_bytes(), public=True
    )
    for name, text in ((CARD, card), (CONFIG, json.dumps(config, indent=2))):
        write_bytes(destination / name, f"{text}\n".encode(), public=True)


def _config(model: TrainedModel) -> dict[str, Any]:
    """Return the content of the exported `config.json`, in the format that timm reads."""
    spec, framing, scaling = model.spec, model.preprocessing.framing, model.classifier.normalisation
    library, size = library_of(spec.model.architecture), framing.size
    arguments = json.loads(spec.model.config.arguments) if spec.model.config else {}
    return {
        "architecture": spec.model.architecture.removesuffix(SAVED_TAG).partition(".")[0],
        "num_classes": len(model.classes),
        "label_names": model.classes,
        "model_args": arguments | library.arguments_at(model.classifier.net, size),
        "pretrained_cfg": {
            "num_classes": len(model.classes),
            "input_size": [3, size, size],
            "interpolation": "bilinear",
            "crop_mode": "center" if framing.crop else "squash",
            # This is rounded down, because timm rounds down the size that it derives from it.
            "crop_pct": math.floor(1e4 * size / framing.shorter_side) / 1e4,
            "mean": scaling.mean,
            "std": scaling.std,
            "classifier": model.classifier.head_name,
        },
    }
