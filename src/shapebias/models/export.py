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
from shapebias.spec.exports import CARD, CONFIG, EXPORT_FORMAT, OWN
from shapebias.spec.registry.model_sources import SAVED_TAG
from shapebias.spec.specs import RunSpec


def export(model: TrainedModel, record: records.Record, destination: Path, **texts: object) -> None:
    """Write a model's weights, config and model card into a new or empty folder.

    `texts` holds what the model card says of the `training` and of the test `results`.
    """
    if destination.exists() and (destination.is_file() or any(destination.iterdir())):
        raise UserError(f"Nothing was written, as {destination} is not an empty folder.")
    config = _config(model, spec := records.spec_of(record))
    templates = Environment(
        loader=PackageLoader("shapebias.models", "."), undefined=StrictUndefined, trim_blocks=True
    )
    card = templates.get_template("model_card.md").render(
        model=model,
        config=config,
        record=record,
        spec=spec,
        is_timm=config[OWN]["library"] == "timm",
        **texts,
        shorter=model.preprocessing.framing.shorter_side,
    )
    write_bytes(
        destination / records.MODEL, (model.folder / records.MODEL).read_bytes(), public=True
    )
    for name, text in ((CARD, card), (CONFIG, json.dumps(config, indent=2))):
        write_bytes(destination / name, f"{text}\n".encode(), public=True)


def _config(model: TrainedModel, spec: RunSpec) -> dict[str, Any]:
    """Return the content of the exported `config.json`, in the format that timm reads."""
    framing, scaling = model.preprocessing.framing, model.classifier.normalisation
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
        OWN: {
            "format": EXPORT_FORMAT,
            "library": "timm" if isinstance(library, Timm) else "torchvision",
            **model.preprocessing.conversion.model_dump(),
        },
    }
