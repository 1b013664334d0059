"""These tests run a complete study through Snakemake, and check what it writes."""

import contextlib
import json
import subprocess
import sys
import zipfile

from PIL import Image
from support import ROOT, job_counts, read_csv

from shapebias.common.files import locked


def test_snakemakes_report_includes_our_report(finished):
    finished.snakemake("--report", "all.zip")
    names = [
        name.rpartition("/")[2] for name in zipfile.ZipFile(finished.folder / "all.zip").namelist()
    ]
    assert {"summary.csv", "accuracy.png"} <= set(names)
    assert names.count("report.html") == 2


REGIMES = ["base", "stylized", "mixed", "dann"]


def test_the_papers_study_has_864_runs_and_needs_no_data_slurm_or_torch(tmp_path):
    arguments = ["-n", "--profile", "profiles/slurm", "--directory", tmp_path]
    command = [sys.executable, "-X", "importtime", "-m", "snakemake", *arguments]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    assert job_counts(result.stdout)["train"] == 864
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "shapebias.study.graph" in imported
    assert "torch" not in imported


def test_a_study_writes_every_documented_file(finished_once):
    results = finished_once.folder / "results"
    for name in (*REGIMES, "summary"):
        for suffix in ("csv", "md", "tex"):
            text = (results / f"tables/{name}.{suffix}").read_text()
            assert "vgg, alpha 1 (encoder: local" in text
            assert "local file squeezenet1" in text
    for name in ("examples", "accuracy", "learning_curves"):
        # The tests in tests/report check what the figures show.
        assert Image.open(results / f"figures/{name}.png").width > 500
        assert (results / f"figures/{name}.pdf").read_bytes().startswith(b"%PDF")
    assert len(finished_once.runs()) == 4
    for record in finished_once.runs():
        assert {"spec", "versions", "device", "best_epoch"} <= json.loads(record.read_text()).keys()
        assert len(read_csv(record.with_name("history.csv"))) == 2
        assert record.with_name("model.safetensors").exists()


def test_an_unreadable_image_is_rejected_and_the_study_continues(finished_once):
    (row,) = finished_once.table("data/pets/rejected.csv").itertuples()
    assert row.path == "cat/cut.jpg"
    assert "truncated" in row.reason
    manifest = finished_once.table("data/pets/manifest.csv")
    assert manifest.split.value_counts().to_dict() == {"train": 16, "val": 4, "test": 4}


def test_the_summary_is_a_count_over_the_predictions(finished_once):
    summary = finished_once.table("tables/summary.csv").set_index("regime")
    assert list(summary.index) == REGIMES
    for regime, row in summary.iterrows():
        predictions = finished_once.table(f"predictions/pets/squeezenet1_1/{regime}/seed0.csv")
        for test_set, images in predictions.groupby("test_set"):
            assert len(images) == int(row.n_test) == 4
            hits = (images.label == images.predicted).sum()
            assert float(row[f"{test_set}_accuracy"]) == 25 * hits


def test_the_tests_own_scheduler_runs_the_same_jobs_to_the_same_models(finished_once, published):
    assert published.jobs_done() == finished_once.jobs_done()
    assert len(published.jobs_done()) == 16
    for one, other in zip(published.runs(), finished_once.runs(), strict=True):
        first, second = (path.with_name("model.safetensors") for path in (one, other))
        assert first.read_bytes() == second.read_bytes()


def test_a_study_file_edited_during_the_run_changes_no_job(study):
    """Hold the first run at its lock, so that the second starts after the study file is edited."""
    study.change(grid={"regimes": ["base"], "gamma": [0.2, 0.5]}, styles={"test": False})
    runs = study.work(lambda graph: [*graph.downloads, *graph.packs.values()]).all_runs
    with contextlib.ExitStack() as locks:
        for run in runs:
            locks.enter_context(locked(study.folder / run.folder / ".lock"))
        driver = study.start("--cores=1", "runs", stderr=subprocess.PIPE)
        assert any("Waiting for another job" in line for line in driver.stderr)
        study.change(train={"max_epochs": 1})
    driver.communicate()
    assert driver.returncode == 0
    assert study.runs() == [study.folder / run.output for run in runs]
    assert [json.loads(path.read_text())["epochs"] for path in study.runs()] == [2, 2]


def test_pilot_runs_stay_apart_from_results(finished):
    assert finished.jobs("pilot") == {"train_pilot": 4, "pilot": 1}
    graph = finished.work(lambda graph: graph.pilots)
    assert len(list(finished.folder.glob("results/pilot/**/run.json"))) == 4
    assert len(finished.runs()) == 4
    assert {run.spec.max_epochs for run in graph.pilots} == {1}
    assert finished.jobs() == {}
