"""Accuracy against the share of images kept, and what a model card takes from its study."""

import re
from pathlib import Path

import pandas as pd
import pytest
from stored import store, text_of

from shapebias.report.analysis.confidence import accuracy_curve, at_threshold
from shapebias.report.figures import charts
from shapebias.report.text.card_results import card_results

PREDICTIONS = pd.DataFrame(
    {
        "confidence": [0.5, 0.9, 0.9, 0.95, 0.7],
        "label": list("aabba"),
        "predicted": list("baaba"),
        "unit": range(5),
    }
)


def test_a_threshold_keeps_the_images_that_reach_it():
    row = at_threshold(PREDICTIONS, 0.9)
    assert (row["images"], row["kept"], row["accuracy"]) == (3, 60, pytest.approx(200 / 3))
    assert at_threshold(PREDICTIONS, 0.99) == {"images": 0, "kept": 0}
    curve = accuracy_curve(PREDICTIONS)
    assert list(curve.kept) == [20, 60, 80, 100]
    assert list(curve.accuracy) == pytest.approx([100, 200 / 3, 75, 60])


def test_the_table_the_report_and_the_card_follow_the_stored_predictions(finished_once, cli):
    best = finished_once.table("tables/answer.csv").iloc[0]
    stored = finished_once.table(f"predictions/pets/squeezenet1_1/{best.regime}/seed0.csv")
    rows = finished_once.table("tables/confidence.csv").query("regime == @best.regime")
    assert set(rows.calibrated_on) == {"validation"}
    for row in rows.itertuples():
        confidence = stored[stored.test_set == row.test_set].confidence.astype(float)
        assert int(row.images) == (confidence >= float(row.min_confidence)).sum()
    cli("export", finished_once.folder / best.run, "exported")
    card = Path("exported/README.md").read_text().replace("\\", "")
    page, first = text_of(finished_once.folder / "results/report.html"), rows.iloc[0]
    cell = "{:.1f} [{:.1f}, {:.1f}] on 100%".format(*first[["accuracy", "low", "high"]].map(float))
    for text in (card, page):
        assert cell in text
        assert best.verdict in text


def test_a_card_says_that_no_model_is_good_enough(study, monkeypatch):
    monkeypatch.setattr(charts, "save", lambda *_: [])
    study.change(datasets={"pets": {"good_enough": {"accuracy": 90}}}, styles={"test": False})
    study.change(grid={"regimes": ["base", "shape"]})
    results = store(study, {"base": {"base": 50}, "shape": {"base": 80}}, ("-1", "007"))
    runs = [study.folder / run for run in study.table("tables/summary.csv").run]
    other, closest = (card_results(run, 0) for run in runs)
    answer = study.table("tables/answer.csv").iloc[0]
    assert (answer.is_good_enough, answer.regime) == ("False", "shape")
    assert all(answer.verdict in card.verdict for card in (other, closest))
    assert ("another model" in other.verdict, "another model" in closest.verdict) == (True, False)
    assert any("Base" in line and "(50.0%)" in line for line in other.warnings)
    recalls = study.table("tables/per_class.csv").query("regime == 'shape'").top1.astype(float)
    for label, recall in zip(("-1", "007"), recalls, strict=True):
        assert re.search(rf"\| {label} +\| +{recall:.1f} ", closest.classes)
    assert not closest.confidence  # These predictions are not calibrated.

    for name in ("answer", "metrics", "confidence"):  # An earlier release wrote none of them.
        (results / f"tables/{name}.csv").unlink(missing_ok=True)
    old = card_results(runs[1], 0)
    assert (old.verdict, old.accuracies) == ("", closest.accuracies)
    assert re.search(rf"\| 007 +\| +{recall:.1f} ", old.classes)
