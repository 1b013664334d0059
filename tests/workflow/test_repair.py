"""These tests check how a Snakemake run handles damaged files, pruned runs and failed changes."""

import shutil
import subprocess
import sys
from random import Random

import pytest
from damaging import cut, named_by_verify, zeroed
from support import job_counts

from shapebias.report.outdated import NOTICE


def snapshot(folder):
    return {path: path.stat().st_ctime_ns for path in folder.rglob("*")}


@pytest.mark.long
def test_a_dry_run_changes_nothing_and_lists_the_jobs_of_the_real_run(finished, cli):
    def damage(pattern, how):
        path = min(finished.folder.glob(pattern))
        path.write_bytes(how(path.read_bytes(), Random(0)))

    finished.change(grid={"regimes": ["base", "mixed"]}).snakemake("--cores=2")
    before = finished.table("tables/summary.csv")
    damage("results/selected/*/*/base/*/predictions.csv", cut)
    min(finished.folder.glob("results/selected/*/*/mixed/*/predictions.csv")).unlink()
    damage("cache/pack/*/00000.arrow", zeroed)
    damage("results/data/pets/manifest.csv", cut)
    for receipt in finished.folder.glob("results/receipts/stylize/*"):
        receipt.unlink()  # The cache entries themselves stay intact.
    assert len(named_by_verify(finished, cli)) == 4
    untouched = snapshot(finished.folder / "results")
    foretold = finished.jobs()
    assert (foretold["pack"], foretold["predict"], foretold["write_manifest"]) == (1, 2, 1)
    assert not {"train", "stylize"} & foretold.keys()
    for name in ("results/runs", "cache"):
        (finished.folder / name).rename(finished.folder / f"away-{name[0]}")
    away = snapshot(finished.folder / "results")
    assert finished.jobs()["train"] == 2
    assert snapshot(finished.folder / "results") == away
    for name in ("results/runs", "cache"):
        (finished.folder / f"away-{name[0]}").rename(finished.folder / name)
    assert snapshot(finished.folder / "results").keys() == untouched.keys()

    output = finished.snakemake("--cores=2")
    assert job_counts(output) == foretold
    assert "00000.arrow is damaged" in output
    assert finished.table("tables/summary.csv").equals(before)
    assert named_by_verify(finished, cli) == []


def test_the_report_of_a_changed_study_that_fails_is_marked(finished):
    (finished.folder / "broken").mkdir()
    (finished.folder / "broken/a.jpg").write_text("no image")
    finished.change(grid={"regimes": ["stylized"]}, styles={"path": "broken"})
    finished.snakemake("--cores=2", fails=True)
    assert NOTICE in (finished.folder / "results/report.html").read_text()
    assert (finished.folder / "results/tables/OUT_OF_DATE.txt").exists()


@pytest.mark.long
def test_a_pruned_run_is_trained_again_when_it_wins(finished, cli, tmp_path):
    finished.change(grid={"regimes": ["base"], "weight_decay": [1e-4, 0.1]}).work()
    # These selections come from the earlier study, which had only one setting.
    shutil.rmtree(finished.folder / "results/selected")
    finished.work()
    cli("prune", "--yes", "--configfile", finished.folder / "study.yaml", cwd=finished.folder)
    (marker,) = finished.folder.glob("results/runs/**/pruned.json")
    finished.change(grid={"weight_decay": [0.1 if "wd0.1" in str(marker) else 1e-4]})
    command = [sys.executable, "-m", "shapebias", "run", "-d", finished.folder, "--cores=1"]
    # Start from another folder, so that -d has to find the study file.
    for flags in (["-n"], ["--no-progress"]):
        done = subprocess.run([*command, *flags], cwd=tmp_path, capture_output=True, text=True)
        assert (done.returncode, job_counts(done.stdout + done.stderr)["train"]) == (0, 1)
        assert marker.exists() == ("-n" in flags)
    assert list(finished.table("tables/summary.csv").state) == ["final"]
