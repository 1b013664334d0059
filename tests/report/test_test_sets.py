"""These tests check that extra test sets are reported, and that paintings are optional."""

import pandas as pd
import pytest
from support import make_photos

from shapebias.common.errors import UserError
from shapebias.common.files import write_json

NO_PAINTINGS = {"path": None, "encoder": None, "decoder": None}


def test_a_study_without_paintings_reports_its_extra_test_sets(study, tmp_path):
    sketches = str(make_photos(tmp_path / "sketches", ["dog", "cat"], 5))
    study.change(styles=NO_PAINTINGS, grid={"regimes": ["base", "shape"]})
    graph = study.change(datasets={"pets": {"extra_tests": {"sketches": sketches}}}).publish()
    assert [task.name for task in graph.downloads] == ["squeezenet1_1"]
    tables = study.folder / "results/tables"
    summary = pd.read_csv(tables / "summary.csv", index_col="regime")
    for regime in summary.index:
        (path,) = study.folder.glob(f"results/probes/*/*/{regime}/answers/*.csv")
        rows = pd.read_csv(path)
        assert summary.sketches_accuracy[regime] == 10 * (rows.label == rows.predicted).sum()
    assert summary.stylized_accuracy.isna().all()
    pairs = pd.read_csv(tables / "comparisons.csv", index_col="test_set")
    assert list(zip(pairs.index, pairs.n_test, strict=True)) == [("base", 4), ("sketches", 10)]
    assert pairs.difference["sketches"] == pytest.approx(summary.sketches_accuracy.diff()["shape"])
    page = (study.folder / "results/report.html").read_text()
    assert "On sketches: " in page
    assert "AdaIN" not in page


def test_paintings_are_used_if_a_regime_needs_them_whatever_lies_in_results(study):
    study.change(styles=NO_PAINTINGS)
    assert study.graph().study.has_paintings
    with pytest.raises(UserError, match="paintings are needed for dann"):
        study.change(styles={"test": False}).graph()
    study.change(styles={"test": None}, grid={"regimes": ["base"]})
    assert not study.graph().study.has_paintings
    earlier = {"format": 1, "spec": {"stylized": {"bank": {"paintings": {"kind": "download"}}}}}
    write_json(study.folder / "results/selected/pets/net/base/0/selection.json", earlier)
    assert not study.graph().study.has_paintings
    assert study.change(styles={"test": True}).graph().study.has_paintings
