"""This test checks `shapebias predict` on a trained run."""

import pytest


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
