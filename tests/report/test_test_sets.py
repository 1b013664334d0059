"""Extra test sets are reported, and paintings are optional."""

import re

import pandas as pd
import pytest
from sklearn.metrics import brier_score_loss, roc_auc_score
from support import make_photos

from shapebias.common.errors import UserError
from shapebias.common.files import write_json

NO_PAINTINGS = {"path": None, "encoder": None, "decoder": None}


def test_a_study_without_paintings_reports_its_extra_test_sets(study, tmp_path, cli):
    sketches = str(make_photos(tmp_path / "sketches", ["dog", "cat"], 5))
    study.change(styles=NO_PAINTINGS, grid={"regimes": ["base", "shape"]})
    graph = study.change(datasets={"pets": {"extra_tests": {"sketches": sketches}}}).publish()
    assert [task.name for task in graph.downloads] == ["squeezenet1_1"]
    tables = study.folder / "results/tables"
    summary = pd.read_csv(tables / "summary.csv", index_col="regime")
    for regime in summary.index:
        (path,) = study.folder.glob(f"results/selected/*/*/{regime}/*/extra_tests.csv")
        rows = pd.read_csv(path)
        assert summary.sketches_accuracy[regime] == 10 * (rows.label == rows.predicted).sum()
    assert summary.stylized_accuracy.isna().all()
    pairs = pd.read_csv(tables / "comparisons.csv", index_col="test_set")
    assert list(zip(pairs.index, pairs.n_test, strict=True)) == [("base", 4), ("sketches", 10)]
    assert pairs.difference["sketches"] == pytest.approx(summary.sketches_accuracy.diff()["shape"])
    published = study.table("predictions/pets/squeezenet1_1/shape/seed0.csv")
    assert dict(published.test_set.value_counts()) == {"sketches": 10, "base": 4}
    probabilities = published[["p_cat", "p_dog"]].astype(float)
    assert list(probabilities.idxmax(axis=1)) == list("p_" + published.predicted)
    confidences = list(published.confidence.astype(float))
    assert list(probabilities.max(axis=1)) == pytest.approx(confidences, abs=2e-6)
    own = published.test_set == "sketches"
    is_dog, scores = published.label[own] == "dog", probabilities.p_dog[own]
    metrics = pd.read_csv(tables / "metrics.csv").query("test_set == 'sketches'")
    values = metrics[metrics.regime == "shape"].set_index("metric").value
    assert values.auroc == pytest.approx(roc_auc_score(is_dog, scores))
    assert values.brier == pytest.approx(brier_score_loss(is_dog, scores))
    confusion = pd.read_csv(tables / "confusion.csv").query("test_set == 'sketches'")
    hits = confusion[confusion.label == confusion.predicted].groupby("regime")["count"].sum()
    assert list(10 * hits) == list(summary.sketches_accuracy)
    per_class = pd.read_csv(tables / "per_class.csv").query("test_set == 'sketches'")
    assert list(per_class.groupby("regime").top1.mean()) == list(summary.sketches_accuracy)
    assert list(study.table("data/pets/shortcuts.csv")) == ["cue", "class", "auc"]
    cli("export", summary.run["shape"], "exported", cwd=study.folder)
    card = (study.folder / "exported/README.md").read_text()
    assert re.search(rf"sketches .* {summary.sketches_accuracy['shape']:.1f} ", card)
    page = (study.folder / "results/report.html").read_text()
    assert "% on sketches." in page
    assert "AdaIN" not in page


def test_paintings_are_used_if_a_regime_needs_them_whatever_lies_in_results(study):
    study.change(styles=NO_PAINTINGS)
    assert study.graph().study.has_paintings
    with pytest.raises(UserError, match=r"paintings .* dann"):
        study.change(styles={"test": False}).graph()
    study.change(styles={"test": None}, grid={"regimes": ["base"]})
    assert not study.graph().study.has_paintings
    earlier = {"format": 1, "spec": {"stylized": {"bank": {"paintings": {"kind": "download"}}}}}
    write_json(study.folder / "results/selected/pets/net/base/0/selection.json", earlier)
    assert not study.graph().study.has_paintings
    assert study.change(styles={"test": True}).graph().study.has_paintings
