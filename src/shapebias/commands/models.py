"""These commands classify images with a model that a study trained, or export that model."""

import contextlib
import csv
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shapebias.commands.images import (
    Device,
    MaxRejected,
    Pages,
    Skip,
    ValueRange,
    WhiteLevel,
    reading_keys,
    report_skipped,
)
from shapebias.common.errors import UserError
from shapebias.data.io.images import too_many
from shapebias.data.io.names import is_image
from shapebias.data.io.opening import open_tree
from shapebias.data.io.shards import Shards
from shapebias.data.io.trees import Folder, Several
from shapebias.data.sets.reading import check_keys_are_used, read_set
from shapebias.spec import exports, records
from shapebias.study.inputs.sets import pack_of
from shapebias.study.inputs.trained_on import origin_of

if TYPE_CHECKING:
    import torch

    from shapebias.models.familiarity import Familiarity
    from shapebias.models.trained import TrainedModel

FLAGS = {True: "true", False: "false", None: ""}
NO_TRAINING_IMAGES = (
    "The column `unfamiliar` stays empty, because this model has no record of its training images, "
    "and they are not in its study's cache."
)
Run = Annotated[Path, typer.Argument(help="A run's folder; see `run` in summary.csv.")]


def _familiarity(model: "TrainedModel", device: "torch.device") -> "Familiarity | None":
    """Return the feature statistics that are used to flag images unlike a model's training images.

    If the training run has not stored them yet, they are computed from the images in its study's
    cache. If those images are unavailable, print the reason and return None.
    """
    from shapebias.evaluation.predictions import fit_familiarity
    from shapebias.models.familiarity import Familiarity

    if found := Familiarity.read(model.folder):
        return found
    record = records.read_record(model.folder / records.RUN)
    origin = record and origin_of(model.folder, spec := records.spec_of(record))
    pack = None
    if origin:
        with contextlib.chdir(origin.folder), contextlib.suppress(UserError):
            pack = pack_of(origin.study, origin.dataset).absolute()
    if not (origin and pack):
        remedy = (
            "Use the run inside its study, after `shapebias run splits`"
            if record
            else "Export it again"
        )
        print(f"note: {NO_TRAINING_IMAGES} {remedy}.", file=sys.stderr)
        return None
    print("Describing the training images once, to tell unfamiliar ones.", file=sys.stderr)
    found = fit_familiarity(model.classifier, origin.table, spec, Shards([pack]), device)
    with contextlib.suppress(OSError):  # A colleague's study may be read-only.
        found.write(model.folder)
    return found


def predict(
    run: Run,
    images: Annotated[
        list[Path], typer.Argument(exists=True, help="Images, folders, archives or Parquet files.")
    ],
    pages: Pages = None,
    value_range: ValueRange = None,
    white_level: WhiteLevel = None,
    skip: Skip = None,
    max_rejected: MaxRejected = 0,
    device: Device = Device.auto,
) -> None:
    """Classify images with a trained run or an exported model, and print the predictions as CSV.

    The column `unfamiliar` is true for an image that is unlike the training images. Do not trust
    the prediction for such an image, however confident it is.
    """
    from shapebias.common.hardware.devices import choose_device
    from shapebias.evaluation.predictions import predict_files
    from shapebias.models.trained import load

    chosen, model = choose_device(device), load(run)
    keys = reading_keys(
        pages,
        value_range=value_range,
        white_level=white_level,
        skip=skip,
        max_rejected=max_rejected,
    )
    tree = Several(
        [Folder(p) if is_image(p.name) and p.is_file() else open_tree(p) for p in images]
    )
    read = read_set(tree, keys, like=model.preprocessing.conversion, labelled=False)
    check_keys_are_used(keys, [read])
    for note in read.pixels.notes(read.conversion):
        print(f"note: {note}", file=sys.stderr)
    files = ((tree.path_of(name), load) for name, load in read.read(read.found.labels))
    rejected: dict[Path, str] = {}
    rows = predict_files(model, files, chosen, rejected, _familiarity(model, chosen))
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["path", "predicted", "confidence", "unfamiliar"])
    for path, label, confidence, is_unfamiliar in rows:
        writer.writerow([path, label, f"{confidence:.4f}", FLAGS[is_unfamiliar]])
    report_skipped(rejected)
    raise typer.Exit(too_many(len(rejected), len(read.found.labels), keys.max_rejected))


def export(run: Run, directory: Annotated[Path, typer.Argument(help="A new folder.")]) -> None:
    """Export a run's model as a folder that timm or torchvision can load without shapebias."""
    from shapebias.common.hardware.devices import choose_device
    from shapebias.models import export, trained
    from shapebias.report.text.card_results import card_results
    from shapebias.training.regimes.regime import caption_of

    model = trained.load(run)
    if not (record := records.read_record(model.folder / records.RUN)):
        raise UserError(f"{run} is an exported model already.")
    spec = records.spec_of(record)
    training, results = caption_of(spec.regime, spec.views), card_results(model.folder)
    export.export(model, record, directory, training=training, results=results)
    if familiarity := _familiarity(model, choose_device("cpu")):
        familiarity.write(directory, public=True)
    framing = model.preprocessing.framing
    print(f"Wrote {directory}. Its input is {framing}; {exports.CARD} shows how to use it.")
