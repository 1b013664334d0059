"""Loads the model of a finished run or of an export, for use outside its study."""

import json
from os import PathLike
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from shapebias.common.errors import UserError
from shapebias.data.transforms.framing import Framing
from shapebias.models.classifier import Classifier, pretrained
from shapebias.models.joined import Joined
from shapebias.models.preprocessing import Normalisation, Preprocessing
from shapebias.models.weight_files import ZeroWeights, load_all, read_state
from shapebias.spec import exports, records
from shapebias.spec.calibration import Calibration
from shapebias.spec.registry.model_sources import SAVED_TAG
from shapebias.spec.specs import Conversion, FittedSpec, TimmConfig


class TrainedModel(nn.Module):
    """Maps RGB floats in 0..1, of shape (N, 3, `size`, `size`), to a logit for each of `classes`.

    It normalises its input itself. The logits are calibrated, unless `calibration` is None.
    """

    def __init__(
        self,
        folder: Path,
        classifier: Classifier,
        classes: list[str],
        framing: Framing,
        conversion: Conversion,
        calibration: Calibration | None,
    ) -> None:
        super().__init__()
        self.folder, self.classifier, self.classes = folder, classifier, classes
        self.size, self.calibration = framing.size, calibration
        self.preprocessing = Preprocessing(framing, classifier.normalisation, conversion=conversion)
        self.eval()

    @property
    def temperature(self) -> float:
        return self.calibration.temperature if self.calibration else 1

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.classifier(images)[0] / self.temperature
        return logits

    def read(self, path: str | PathLike[str]) -> Tensor:
        """Return an image file as this model's test images were: (3, `size`, `size`) in 0..1."""
        return self.preprocessing.pixels(Path(path).read_bytes()) / 255


def load(run: str | PathLike[str]) -> TrainedModel:
    """Return the model in a run's or an export's folder, on the CPU and in evaluation mode."""
    path = Path(run).expanduser()
    folder = path.parent if path.is_file() else path
    if record := records.read_record(folder / records.RUN):
        model, spec = load_trained(folder), records.fitted_spec_of(record)
        white = Conversion(white_level=record.get("white_level"))
        conversion = spec.photos.source.conversion.with_defaults(white)
        framing, calibration = framing_of(spec), Calibration.of_run(folder, record)
        return TrainedModel(folder, model, record["classes"], framing, conversion, calibration)
    if config := exports.read_config(folder):
        return _load_export(folder, config)
    raise UserError(
        f"{run} holds no {records.RUN}. Give a folder that ends in seed<N>, such as those in the "
        "`run` column of results/tables/summary.csv, or one that `shapebias export` wrote."
    )


def _load_export(folder: Path, config: dict[str, Any]) -> TrainedModel:
    own, inputs, classes = config[exports.OWN], config["pretrained_cfg"], config["label_names"]
    if backbones := own.get("backbones"):
        parts = [_described(entry, entry["library"], 2) for entry in backbones]
        model: Classifier = Joined(parts, len(classes))
    else:
        model = _described(config, own["library"], len(classes))
    load_all(model.net, read_state(folder / records.MODEL), model.architecture)
    name = "squash" if inputs["crop_mode"] == "squash" else "crop"
    framing = Framing.named(name, inputs["input_size"][-1])
    conversion = Conversion(**{key: own[key] for key in Conversion.model_fields if key in own})
    return TrainedModel(folder, model, classes, framing, conversion, Calibration.within(own))


def _described(entry: dict[str, Any], library: str, classes: int) -> Classifier:
    inputs, arguments = entry["pretrained_cfg"], json.dumps(entry["model_args"])
    saved = TimmConfig(mean=inputs["mean"], std=inputs["std"], arguments=arguments)
    tag = SAVED_TAG if library == "timm" else ""
    return pretrained(entry["architecture"] + tag, None, classes, None, saved)


def framing_of(spec: FittedSpec) -> Framing:
    return Framing.named(spec.framing, spec.image_size)


def load_trained(folder: Path) -> Classifier:
    """Return the classifier in a run's folder, or raise a `UserError` that says why it has none."""
    record = records.read_record(folder / records.RUN)
    assert record
    if given := record.get("given"):
        raise UserError(
            f"{folder} holds only the scores of {given['model']}. Use that model itself."
        )
    if record["state"] != records.FINISHED:
        raise UserError(f"The run in {folder} diverged, so it has no model.")
    problem = records.model_problem(folder, record)
    if problem and (folder / records.PRUNED).exists():
        raise UserError(
            f"The model in {folder} was pruned. If it has since become the best run for its "
            "dataset, model and regime, run the study again to retrain it."
        )
    if problem:
        raise UserError(
            f"{problem}. Restore it from a backup, or delete its folder to train again."
        )
    spec, stored = records.fitted_spec_of(record), record["normalisation"]
    scaling = Normalisation(tuple(stored["mean"]), tuple(stored["deviation"]))
    classes = len(record["classes"])
    with ZeroWeights():
        if spec.is_joined:
            parts = [each.model for each in spec.backbones]
            backbones = [Classifier(part.architecture, 2, config=part.config) for part in parts]
            model: Classifier = Joined(backbones, classes)
        else:
            model = Classifier(spec.model.architecture, classes, scaling, spec.model.config)
    state = read_state(folder / records.MODEL)
    load_all(model.resized(spec.image_size).net, state, model.architecture)
    return model.eval()
