"""The commands `predict` and `export`."""

import contextlib
import csv
import sys
from collections.abc import Iterator, Sequence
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
from shapebias.common.spreadsheets import escape_path
from shapebias.data.io.images import UnreadableImage, too_many
from shapebias.data.io.names import is_image
from shapebias.data.io.opening import open_tree
from shapebias.data.io.trees import Folder, ReadFile, Several
from shapebias.data.sets.reading import check_keys_are_used, read_set
from shapebias.spec import exports, records
from shapebias.spec.config.datasets import ImageKeys
from shapebias.spec.specs import PLAIN

if TYPE_CHECKING:
    from torch import Tensor

    from shapebias.models.trained import TrainedModel

FLAGS = {True: "true", False: "false", None: ""}
CHECKED_IMAGES = 32  # An ONNX file is compared with PyTorch on so many images.
Run = Annotated[Path, typer.Argument(help="A run's folder; see `run` in summary.csv.")]


def _files(
    model: "TrainedModel", images: Sequence[Path], keys: ImageKeys
) -> tuple[Iterator[tuple[Path, ReadFile]], int]:
    """Return the image files under some paths, converted as the model's were, and their number."""
    tree = Several(
        [Folder(p) if is_image(p.name) and p.is_file() else open_tree(p) for p in images]
    )
    read = read_set(tree, keys, like=model.preprocessing.conversion, labelled=False)
    check_keys_are_used(keys, [read])
    for note in read.pixels.notes(read.conversion):
        print(f"note: {note}", file=sys.stderr)
    files = ((tree.path_of(name), load) for name, load in read.read(read.found.labels))
    return files, len(read.found.labels)


def predict(
    run: Run,
    images: Annotated[
        list[Path], typer.Argument(exists=True, help="Images, folders, archives or Parquet files.")
    ],
    min_confidence: Annotated[
        float | None,
        typer.Option(
            min=0, max=1, help="Add the column `low_confidence`, which is true below this value."
        ),
    ] = None,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add a column `p_<class>` for each class.")
    ] = False,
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
    from shapebias.commands.safeguards import with_safeguards
    from shapebias.common.hardware.devices import choose_device
    from shapebias.evaluation.predictions import predict_files
    from shapebias.models.trained import load

    if min_confidence is not None and not 0 <= min_confidence <= 1:  # typer lets NaN through.
        raise UserError("--min-confidence must lie between 0 and 1.")
    chosen, model = choose_device(device), load(run)
    keys = reading_keys(
        pages,
        value_range=value_range,
        white_level=white_level,
        skip=skip,
        max_rejected=max_rejected,
    )
    files, count = _files(model, images, keys)
    familiarity = with_safeguards(model, chosen)
    columns = ["path", "predicted", "confidence", "unfamiliar"]
    if min_confidence is not None:
        columns.append("low_confidence")
    if probabilities:
        columns += [records.PROBABILITY + name for name in model.classes]
    writer = csv.DictWriter(sys.stdout, columns, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    rejected: dict[Path, str] = {}
    for found in predict_files(model, files, chosen, rejected, familiarity):
        row = {
            "path": escape_path(str(found.path)),
            "predicted": found.predicted,
            "confidence": f"{found.confidence:.4f}",
            "unfamiliar": FLAGS[found.is_unfamiliar],
            "low_confidence": FLAGS[found.confidence < (min_confidence or 0)],
        }
        writer.writerow(row | found.probabilities)
    report_skipped(rejected)
    raise typer.Exit(too_many(len(rejected), count, keys.max_rejected))


def export(
    run: Run,
    directory: Annotated[Path, typer.Argument(help="A new folder.")],
    onnx: Annotated[
        bool,
        typer.Option("--onnx", help="Add model.onnx, and a script that runs it without PyTorch."),
    ] = False,
    check_on: Annotated[
        Path | None,
        typer.Option(
            exists=True, help="Check model.onnx on these images, and not the validation images."
        ),
    ] = None,
) -> None:
    """Export a run's model as a folder that others can use without shapebias."""
    from shapebias.commands.safeguards import with_safeguards
    from shapebias.common.hardware.devices import choose_device
    from shapebias.models import trained
    from shapebias.models.export import folder, onnx_file
    from shapebias.report.text.card_results import card_results
    from shapebias.training.regimes.regime import caption_of

    if check_on and not onnx:
        raise UserError("--check-on needs --onnx.")
    if onnx:
        onnx_file.check_libraries()
    model = trained.load(run)
    record = records.read_record(model.folder / records.RUN)
    if not record:
        raise UserError(f"{run} is an exported model already.")
    spec = records.fitted_spec_of(record)
    with folder.new_folder(directory) as draft:
        images = _images_to_check(model, check_on) if onnx else None
        familiarity = with_safeguards(model, choose_device("cpu"))
        check = None if images is None else onnx_file.write_onnx(model, draft, images)
        training = caption_of(spec.regime, spec.views)
        results = card_results(model.folder, spec.seed)
        folder.write_model(model, record, draft, training=training, results=results, onnx=check)
        if familiarity:
            familiarity.write(draft, public=True)
    framing = model.preprocessing.framing
    print(f"Wrote {directory}. Its input is {framing}; {exports.CARD} shows how to use it.")
    if check:
        print(check)
    if not results.verdict:
        print(
            "note: The card has no verdict, as none is in the study's tables. Run the study "
            "again, which retrains no finished run, and then export again.",
            file=sys.stderr,
        )
    if onnx and model.preprocessing.conversion != PLAIN:
        print(
            f"note: The study read scientific image files, which {exports.SCRIPT} refuses. "
            f"{exports.CARD} says how to convert them to 8 bits.",
            file=sys.stderr,
        )


def _images_to_check(model: "TrainedModel", path: Path | None) -> "Tensor":
    """Return a batch of the images under `path`, or else of the run's validation images."""
    from shapebias.commands.safeguards import REMEDY, images_of
    from shapebias.data.transforms.tensors import stack

    framing, images = model.preprocessing.framing, []
    if path:
        for _, read in _files(model, [path], ImageKeys())[0]:
            with contextlib.suppress(UnreadableImage):
                images.append(framing(read()))
            if len(images) == CHECKED_IMAGES:
                break
        if not images:
            raise UserError(f"--check-on: no image in {path} can be read.")
    else:
        try:
            val = images_of(model).validation()
        except UserError as error:
            raise UserError(
                "The ONNX file is checked on the run's validation images, which are not in its "
                f"study's cache. {REMEDY} Or give other images with --check-on."
            ) from error
        images = [framing(val.data(example)) for example in val.examples[:CHECKED_IMAGES]]
    return stack(images) / 255
