"""These commands use the model of a trained run."""

import csv
import sys
from pathlib import Path
from typing import Annotated

import typer

from shapebias.commands.images import Device, report_skipped
from shapebias.common.errors import UserError
from shapebias.data.io.depth import survey
from shapebias.data.io.trees import open_tree
from shapebias.spec import exports, records

Run = Annotated[Path, typer.Argument(help="A run's folder; see `run` in summary.csv.")]


def predict(
    run: Run,
    images: Annotated[list[Path], typer.Argument(exists=True, help="Files or folders.")],
    device: Device = Device.auto,
) -> None:
    """Classify images with a trained run, and print each path, class and probability as CSV."""
    from shapebias.common.hardware.devices import choose_device
    from shapebias.evaluation.predictions import predict_files
    from shapebias.models.trained import load

    chosen, model = choose_device(device), load(run)
    trees = {path: open_tree(path) for path in images if path.is_dir()}
    files = [p / name for p in images for name in (trees[p].images if p in trees else [""])]
    white = model.preprocessing.white_level
    for tree in trees.values():
        for note in survey(tree, tree.images).notes(white):
            print(f"note: {note}", file=sys.stderr)
    rejected: dict[Path, str] = {}
    rows = predict_files(model, files, chosen, rejected)
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["path", "predicted", "confidence"])
    writer.writerows((path, label, f"{confidence:.4f}") for path, label, confidence in rows)
    report_skipped(rejected)
    raise typer.Exit(bool(rejected))


def export(run: Run, directory: Annotated[Path, typer.Argument(help="A new folder.")]) -> None:
    """Export a run's model as a folder that timm or torchvision can load without shapebias."""
    from shapebias.models import export, trained
    from shapebias.training.regimes.regime import caption_of

    model = trained.load(run)
    if not (record := records.read_record(model.folder / records.RUN)):
        raise UserError(f"{run} is an exported model already.")
    spec = records.spec_of(record)
    export.export(model, record, directory, caption_of(spec.regime, spec.views))
    framing = model.preprocessing.framing
    print(f"Wrote {directory}. Its input is {framing}; {exports.CARD} shows how to use it.")
