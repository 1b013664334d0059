"""These tests check `shapebias predict` on a trained run."""

import csv
import io
import shutil

import pytest
from PIL import Image
from support import save

from shapebias.models import familiarity


def test_predict_agrees_with_the_studys_own_predictions(finished_once, cli):
    run = finished_once.table("tables/summary.csv").run[0]
    stored = finished_once.table("predictions/pets/squeezenet1_1/base/seed0.csv")
    stored = stored[stored.test_set == "base"]
    result = cli("predict", run, *(f"photos/{p}" for p in stored.path), cwd=finished_once.folder)
    rows = [line.split(",") for line in result.stdout.splitlines()[1:]]
    assert [row[1] for row in rows] == list(stored.predicted)
    assert [float(row[2]) for row in rows] == pytest.approx(
        list(stored.confidence.astype(float)), abs=1e-4
    )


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
