"""`shapebias predict` on a trained run."""

import csv
import io
import shutil

import pandas as pd
import pytest
import torch
from PIL import Image
from support import save
from torch import nn

import shapebias
from shapebias.common.errors import UserError
from shapebias.models import familiarity
from shapebias.spec import records


def test_predict_agrees_with_the_studys_own_predictions(finished, cli):
    run = finished.folder / finished.table("tables/summary.csv").run[0]
    stored = finished.table("predictions/pets/squeezenet1_1/base/seed0.csv")
    stored = stored[stored.test_set == "base"]
    calibration = shapebias.load(run).calibration
    assert calibration.temperature != 1
    assert calibration[1:] == ("validation", 4)
    (run / records.CALIBRATION).unlink()  # A run of an earlier release has none.
    least = stored.confidence.astype(float).median()
    files = [f"photos/{path}" for path in stored.path]
    result = cli(
        "predict", run, *files, "--probabilities", "--min-confidence", least, cwd=finished.folder
    )
    found = pd.read_csv(io.StringIO(result.stdout))
    assert list(found.predicted) == list(stored.predicted)
    for name in ("confidence", "p_cat", "p_dog"):
        assert list(found[name]) == pytest.approx(list(stored[name].astype(float)), abs=1e-4)
    assert list(found.low_confidence) == list(stored.confidence.astype(float) < least)
    assert shapebias.load(run).calibration == calibration


def test_an_onnx_file_that_is_unchecked_or_wrong_is_not_written(finished, cli, monkeypatch):
    run = finished.table("tables/summary.csv").run[0]
    shutil.rmtree(finished.folder / "cache/pack")
    with pytest.raises(UserError, match="--check-on"):
        cli("export", run, "exported", "--onnx", cwd=finished.folder)

    def export_another(_, *arguments, **options):
        wrong = nn.Sequential(nn.Flatten(), nn.Linear(3 * 32 * 32, 2), nn.Softmax(dim=1))
        return export(wrong.eval(), *arguments, **options)

    export = torch.onnx.export
    monkeypatch.setattr(torch.onnx, "export", export_another)
    with pytest.raises(UserError, match="differ from PyTorch"):
        cli("export", run, "exported", "--onnx", "--check-on=photos", cwd=finished.folder)
    assert not any((finished.folder / "exported").iterdir())


def test_unfamiliar_is_the_same_for_a_run_an_older_run_and_an_export(finished, cli):
    run = finished.folder / finished.table("tables/summary.csv").run[0]
    files = [save(finished.folder / "blue.png", Image.new("RGB", (32, 32), "blue")), "photos/dog"]

    def flags(model):
        result = cli("predict", model, *files, cwd=finished.folder)
        return [
            row["unfamiliar"] for row in csv.DictReader(io.StringIO(result.stdout))
        ], result.stderr

    stored, _ = flags(run)
    assert stored[0] == "true"
    assert stored.count("false") >= 10
    cli("export", run, "exported", cwd=finished.folder)
    (run / familiarity.FILE).unlink()
    assert flags(run)[0] == flags("exported")[0] == stored
    (run / familiarity.FILE).unlink()
    shutil.rmtree(finished.folder / "cache/pack")
    empty, message = flags(run)
    assert set(empty) == {""}
    assert "cache" in message
