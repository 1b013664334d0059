"""The tables against known predictions, and the comparison with the paper."""

import shutil

import pandas as pd
import pytest
from scipy import stats
from stored import every_prediction_scored, store, text_of
from support import ROOT

from shapebias.common.errors import UserError
from shapebias.report.analysis import frames, paper
from shapebias.report.figures import charts
from shapebias.report.publish import write_tables
from shapebias.spec import records
from shapebias.spec.config.validation import read_study_file, validate
from shapebias.spec.registry.tables import TABLES, TableKind
from shapebias.study.graph import Graph
from shapebias.study.inputs.identify import identify

LABELS = ["a"] * 150 + ["b"] * 50


# Each regime gets the first so many of the 200 images right: (in-distribution, stylized).
RIGHT = {"base": (180, 100), "stylized": (150, 160), "mixed": (178, 170), "dann": (179, 172)}


@pytest.fixture
def known(finished, monkeypatch):
    """Return the `results` folder of a study whose predictions are replaced by known ones."""
    monkeypatch.chdir(finished.folder)
    graph = finished.graph()
    shutil.rmtree("cache")
    for jobs in graph.cell_jobs:
        rows = [
            (f"{n}.jpg", domain, label, label if n < right else "c", 0.9, 1 if n < right else 3, n)
            for domain, right in zip(("base", "stylized"), RIGHT[jobs.cell.regime], strict=True)
            for n, label in enumerate(LABELS)
        ]
        table = pd.DataFrame(rows, columns=records.PREDICTION_COLUMNS)
        table.to_csv(jobs.selections[0].folder / records.PREDICTIONS, index=False)
        crops = table[table.test_set == "base"].assign(test_set="cropped")
        crops["rank"] = [1] * 160 + [3] * 40
        crops.to_csv(jobs.selections[0].folder / records.CONTROL, index=False)
        facts = {key: jobs.selections[0].record()[key] for key in ("winner", "run")}
        jobs.selections[0].write_record(facts, [records.PREDICTIONS, records.CONTROL])
    with every_prediction_scored():
        write_tables(graph)
    return finished.folder / "results"


def test_accuracies_differences_and_counts_follow_from_the_predictions(known):
    base = pd.read_csv(known / "tables/summary.csv", index_col="regime").loc["base"]
    wilson = stats.binomtest(180, 200).proportion_ci(method="wilson")
    assert (base.base_low, base.base_high) == pytest.approx((100 * wilson.low, 100 * wilson.high))
    assert (base.base_accuracy, base.base_top5, base.base_balanced) == pytest.approx((90, 100, 80))
    assert (base.cropped_accuracy, base.stylized_minus_cropped) == pytest.approx((80, -30))
    assert "86.00 [80.5, 90.1] (+1.00)" in (known / "tables/dann.md").read_text().replace("\\", "")

    pairs = pd.read_csv(
        known / "tables/comparisons.csv", index_col=["regime", "against", "test_set"]
    )
    assert len(pairs) == 8
    assert tuple(pairs.loc["dann", "mixed", "stylized"][["difference", "p", "p_holm"]]) == (
        1,
        0.5,
        1,
    )
    best = pairs.loc["dann", "base", "stylized"]
    assert (best.p, best.p_holm) == pytest.approx((2 * 0.5**72, 16 * 0.5**72), abs=0)
    assert set(pairs.covers) == {"images, not training noise"}

    classes = pd.read_csv(known / "tables/per_class.csv", index_col=["regime", "test_set", "label"])
    assert classes.top1["base", "base", "b"] == pytest.approx(60)
    counts = pd.read_csv(known / "tables/confusion.csv").query("regime == test_set == 'base'")
    assert counts[["label", "predicted", "count"]].values.tolist() == [
        ["a", "a", 150],
        ["b", "b", 30],
        ["b", "c", 20],
    ]


def test_a_new_table_takes_one_function_and_one_entry(study, monkeypatch):
    def wrong(results):
        rows = [
            names | {"wrong": 100 * (own.predicted != own.label).mean(), "note": "=1+1"}
            for names, own in frames.every_prediction(results)
        ]
        return frames.frame_of(rows)

    monkeypatch.setattr(frames, "wrong", wrong, raising=False)
    monkeypatch.setitem(TABLES, "wrong", TableKind("frames:wrong", caption="Mistakes in %."))
    monkeypatch.setattr(charts, "save", lambda *_: [])
    study.change(grid={"regimes": ["base"]})
    results = store(study, {"base": {"base": 87.75, "stylized": 50}})
    table = pd.read_csv(results / "tables/wrong.csv")
    assert (list(table.wrong), set(table.note)) == ([12.25, 50], {"'=1+1"})
    files = [(results / f"tables/wrong.{suffix}").read_text() for suffix in ("md", "tex")]
    for text in (*files, text_of(results / "report.html", "results")):
        assert "12.25" in text
    with pytest.raises(UserError, match=r"variants\.wrong"):
        study.change(variants={"wrong": {"regime": "base"}}).graph()


def test_the_papers_28_rows_give_its_own_differences():
    rows = paper.published()
    gains = rows.xs("dann", level="regime") - rows.xs("mixed", level="regime")
    assert len(rows) == 28
    assert gains.dropna().round(2).to_dict("index") == {
        ("dice", "resnet34"): {"base": 0, "stylized": -0.06},
        ("dvc", "resnet34"): {"base": -0.12, "stylized": -0.34},
        ("dbi", "resnet34"): {"base": 1.22, "stylized": 1.92},
        ("food101", "resnet34"): {"base": 0.63, "stylized": 0.56},
    }


def test_only_the_papers_study_is_comparable_with_the_paper(study, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    papers = read_study_file(ROOT / "config/paper.yaml")
    for name in papers["datasets"]:
        assert list(paper.differences(identify(validate(papers)), name, "resnet34")) == []
    (reason,) = paper.differences(identify(validate({})), "dice", "resnet34")
    assert reason.startswith("the video split")
    from_timm = identify(validate(papers | {"grid": {"models": ["resnet34.tv_in1k"]}}))
    assert list(paper.differences(from_timm, "dbi", "resnet34.tv_in1k")) == []
    study.change(datasets={"dvc": study.config["datasets"]["pets"]}, grid={"datasets": ["dvc"]})
    graph = study.change(grid={"regimes": ["base"]}).work()
    monkeypatch.chdir(study.folder)
    write_tables(graph)
    (row,) = pd.read_csv("results/tables/paper.csv").itertuples()
    assert (row.base_paper, row.base_difference) == pytest.approx((97.73, row.base_ours - 97.73))
    assert row.split == "plain"  # These images have no duplicates.
    for reason in ("24 photos", "local file", "other stylizer", "32 px"):
        assert reason in row.not_comparable


def test_quick_is_one_run_of_each_of_the_32_cells(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    quick, full = (
        {run.output for run in Graph(identify(validate(config))).all_runs}
        for config in (read_study_file(ROOT / "config/quick.yaml"), {})
    )
    assert len(quick) == 32
    assert quick < full
