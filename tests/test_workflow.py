"""The workflow as Snakemake runs it."""

import json
import re
import subprocess
import sys

import pytest
from PIL import Image
from support import ROOT, job_counts, read_csv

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
            assert "vgg, alpha 1 (encoder: local file" in text
            assert "local file squeezenet1" in text
    for name in ("examples", "accuracy", "learning_curves"):
        assert Image.open(results / f"figures/{name}.png").convert("L").getextrema() != (255, 255)
        assert (results / f"figures/{name}.pdf").read_bytes().startswith(b"%PDF")
    assert len(finished_once.runs()) == 4
    for record in finished_once.runs():
        assert {"spec", "versions", "device", "best_epoch"} <= json.loads(record.read_text()).keys()
        assert len(read_csv(record.with_name("history.csv"))) == 2
        assert record.with_name("model.safetensors").exists()


def test_an_unreadable_image_is_rejected_and_the_study_goes_on(finished_once):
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


def test_bad_input_stops_snakemake_in_a_few_lines(study):
    output = study.change(train={"max_epoch": 3}).snakemake("--cores=1", fails=True)
    assert "Unknown key 'train.max_epoch'. Did you mean 'max_epochs'?" in output
    assert "Traceback" not in output
    assert len(output.splitlines()) <= 6
    assert not (study.folder / "results").exists()


def test_a_study_file_edited_during_the_run_changes_no_job(study):
    study.change(grid={"regimes": ["base"]})
    (run,) = study.graph().all_runs
    driver = study.start("--cores=2", "runs", stderr=subprocess.PIPE)
    for line in driver.stderr:
        if line.startswith("Job stats"):
            study.change(train={"max_epochs": 1})
    assert driver.wait() == 0
    assert study.runs() == [study.folder / run.output]
    assert json.loads(study.runs()[0].read_text())["epochs"] == 2


@pytest.mark.parametrize(
    ("flags", "limit"), [([], sys.maxsize), (["--max-jobs-per-timespan=7/1s"], 7)]
)
def test_the_scheduler_has_no_rate_limit_but_the_users_own(finished, flags, limit):
    (finished.folder / "results/data/pets/manifest.csv").unlink()
    output = finished.snakemake("splits", "--cores=1", "--verbose", *flags)
    assert re.findall(r"after job selection: .*'_job_count': (\d+)", output)[0] == str(limit)


def test_pilot_runs_stay_apart_from_results(finished):
    assert finished.jobs("pilot") == {"train_pilot": 4, "pilot": 1}
    graph = finished.work(lambda graph: graph.pilots)
    assert len(list(finished.folder.glob("results/pilot/**/run.json"))) == 4
    assert len(finished.runs()) == 4
    assert {run.spec.max_epochs for run in graph.pilots} == {1}
    assert finished.jobs() == {}
