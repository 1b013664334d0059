"""These tests check how a Snakemake run handles failed jobs, missing results and bad input."""

import json
import re
import shlex
import shutil

import pytest
from support import job_counts, make_photos

from shapebias.common.errors import UserError
from shapebias.study.grid import Cell


def test_bad_input_stops_snakemake_in_a_few_lines(study):
    output = study.change(train={"max_epoch": 3}).snakemake("--cores=1", fails=True)
    assert "'train.max_epoch'" in output
    assert "'max_epochs'" in output
    assert "Traceback" not in output
    assert len(output.splitlines()) <= 6
    assert not (study.folder / "results").exists()


def test_a_failed_run_is_reported_and_the_other_cells_get_their_tables(finished, cli):
    finished.change(grid={"dann_lambda": [0.1, 1]})
    failing = finished.graph().jobs_of(Cell("pets", "squeezenet1_1", "dann")).runs[1]
    (finished.folder / failing.folder / "history.csv").mkdir(parents=True)
    *_, last = finished.snakemake("--cores=2", "--keep-going", fails=True).splitlines()
    assert last.startswith("error in train pets/squeezenet1_1/dann: IsADirectoryError")
    report = json.loads(cli("status", "--json", cwd=finished.folder).stdout)
    assert (report["totals"]["done"], report["totals"]["failed"]) == (4, 1)
    (failure,) = report["failures"]
    assert failure["cause"].startswith("IsADirectoryError")
    assert "IsADirectoryError" in (finished.folder / failure["log"]).read_text()
    assert report["rerun"] in cli("status", cwd=finished.folder).stdout
    rerun = finished.snakemake(*shlex.split(report["rerun"])[2:], "-n")
    assert job_counts(rerun) == {"train": 1, "predict": 1}
    assert list(finished.table("tables/summary.csv").state) == ["final"] * 3 + ["provisional"]
    assert ") provisional |" in (finished.folder / "results/tables/dann.md").read_text()


def test_partial_tables_train_nothing_and_mark_the_gaps(finished):
    shutil.rmtree(finished.folder / "results/runs/pets/squeezenet1_1/mixed")
    assert job_counts(finished.snakemake("--cores=1", "partial")) == {"partial": 1}
    summary = finished.table("tables/summary.csv").set_index("regime")
    assert (summary.state.mixed, summary.base_accuracy.mixed) == ("missing", "")
    assert " missing |" in (finished.folder / "results/tables/mixed.md").read_text()
    assert list(finished.table("tables/dann.csv").base_minus_mixed) == [""]
    assert finished.jobs()["train"] == 1


def test_a_diverged_run_is_neither_retried_nor_selected(study, cli):
    both = {"regime": "base", "grid": {"learning_rates": [[1e20, 1e20], [1e-3, 1e-4]]}}
    grid = {"regimes": ["base"], "learning_rates": [[1e30, 1e30]]}
    study.change(grid=grid, variants={"both": both}, styles={"test": False}).work()
    assert "train" not in job_counts(study.snakemake("--cores=2"))
    runs = study.table("tables/runs.csv")
    assert list(runs.state) == ["diverged", "diverged", "finished"]
    assert list(runs.selected) == ["False", "False", "True"]
    assert list(study.table("tables/summary.csv").state) == ["diverged", "final"]
    assert json.loads(cli("status", "--json", cwd=study.folder).stdout)["totals"]["diverged"] == 2


def test_a_cut_off_weights_file_stops_the_dry_run(study, inputs):
    (study.folder / "cut.pth").write_bytes((inputs / "decoder.pth").read_bytes()[:100_000])
    output = study.change(styles={"decoder": "cut.pth"}).snakemake("-n", fails=True)
    assert re.search(r"styles\.decoder: .*cut\.pth.*100,000.*cut off", output)
    assert "Traceback" not in output


def test_many_rejects_stop_the_study_until_they_are_allowed(study, tmp_path):
    photos = make_photos(tmp_path / "photos")
    for number in range(6):
        (photos / f"cat/bad{number}.jpg").write_text("no image")
    study.change(datasets={"pets": {"path": str(photos)}})
    with pytest.raises(UserError, match=r"6 of 30 .*20.0%.*rejected"):
        study.work()
    assert len(study.table("data/pets/rejected.csv")) == 6
    assert "max_rejected" in study.snakemake("-n", fails=True)
    assert study.change(datasets={"pets": {"max_rejected": 0.25}}).jobs()["pack"] == 1
