"""An exported model's folder, which timm or torchvision can load on its own."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from shapebias.common.errors import UserError
from shapebias.common.files import write_bytes
from shapebias.models.classifier import Classifier
from shapebias.models.joined import Joined, has_patch_tokens
from shapebias.models.libraries import Timm, library_of
from shapebias.models.trained import TrainedModel
from shapebias.spec import records
from shapebias.spec.exports import CARD, CONFIG, EXPORT_FORMAT, OWN
from shapebias.spec.registry.model_sources import SAVED_TAG
from shapebias.spec.specs import FittedSpec, WeightsSpec


@contextmanager
def new_folder(destination: Path) -> Iterator[Path]:
    """Yield a draft folder, whose files move into `destination` only if the block succeeds."""
    if destination.exists() and (destination.is_file() or any(destination.iterdir())):
        raise UserError(f"Nothing was written, as {destination} is not an empty folder.")
    destination.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".draft", dir=destination) as draft:
        yield Path(draft)
        for file in Path(draft).iterdir():
            file.rename(destination / file.name)


def write_model(
    model: TrainedModel, record: records.Record, destination: Path, **texts: object
) -> None:
    """Write the weights, config and card. `texts` are the card's `training`, `results`, `onnx`."""
    spec = records.fitted_spec_of(record)
    config = _config(model, spec)
    templates = Environment(
        loader=PackageLoader("shapebias.models.export", "."),
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    card = templates.get_template("model_card.md").render(
        model=model,
        config=config,
        record=record,
        spec=spec,
        is_timm=config[OWN].get("library") == "timm",
        backbones=config[OWN].get("backbones"),
        **texts,
        shorter=model.preprocessing.framing.shorter_side,
    )
    write_bytes(
        destination / records.MODEL, (model.folder / records.MODEL).read_bytes(), public=True
    )
    for name, text in ((CARD, card), (CONFIG, json.dumps(config, indent=2))):
        write_bytes(destination / name, f"{text}\n".encode(), public=True)


def _config(model: TrainedModel, spec: FittedSpec) -> dict[str, Any]:
    """Return `config.json` in timm's format. Several backbones are described one by one."""
    framing, classifier, classes = model.preprocessing.framing, model.classifier, len(model.classes)
    size = framing.size
    own = {"format": EXPORT_FORMAT, **model.preprocessing.conversion.model_dump()}
    own["calibration"] = model.calibration._asdict() if model.calibration else None
    if isinstance(classifier, Joined):
        own["backbones"] = [
            _network(part, features.model, size) | {"patch_tokens": has_patch_tokens(part)}
            for part, features in zip(classifier.backbones, spec.backbones, strict=True)
        ]
        names = [entry["architecture"] for entry in own["backbones"]]
        network: dict[str, Any] = {"architecture": " + ".join(names), "pretrained_cfg": {}}
    else:
        network = _network(classifier, spec.model, size)
        own["library"] = network.pop("library")
    network["pretrained_cfg"] |= {
        "num_classes": classes,
        "input_size": [3, size, size],
        "interpolation": "bilinear",
        "crop_mode": "center" if framing.crop else "squash",
        # This is rounded down, because timm rounds down the size that it derives from it.
        "crop_pct": math.floor(1e4 * size / framing.shorter_side) / 1e4,
    }
    return network | {"num_classes": classes, "label_names": model.classes, OWN: own}


def _network(classifier: Classifier, weights: WeightsSpec, size: int) -> dict[str, Any]:
    library, scaling = library_of(weights.architecture), classifier.normalisation
    arguments = json.loads(weights.config.arguments) if weights.config else {}
    return {
        "architecture": weights.architecture.removesuffix(SAVED_TAG).partition(".")[0],
        "library": "timm" if isinstance(library, Timm) else "torchvision",
        "model_args": arguments | library.arguments_at(classifier.net, size),
        "pretrained_cfg": {
            "mean": scaling.mean,
            "std": scaling.std,
            "classifier": classifier.head_name,
        },
    }
