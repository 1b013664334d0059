"""These tests check that only missing work runs, on moved copies of a study that has finished."""

import os
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from support import ROOT, job_counts, make_photos, picture, save

from shapebias.spec.registry.probes import PROBES

PAGES = {"write_manifest", "draw_examples", "write_tables", "all"}


def test_a_repeat_runs_nothing(finished_once):
    assert finished_once.jobs() == {}


def test_a_moved_study_with_moved_data_runs_nothing(finished):
    assert finished.jobs() == {}
    (finished.folder / "photos").rename(finished.folder / "elsewhere")
    assert "train" not in finished.change(datasets={"pets": {"path": "elsewhere"}}).jobs()


def test_a_reinstall_with_edited_rules_trains_nothing(finished, tmp_path):
    bundle = tmp_path / "reinstalled"
    for name in ("workflow", "config"):
        shutil.copytree(ROOT / name, bundle / name, copy_function=shutil.copy)
    text = (ROOT / "Snakefile").read_text()
    assert " -m shapebias.jobs" in text
    (bundle / "Snakefile").write_text(text.replace(" -m shapebias.jobs", " -u -m shapebias.jobs"))
    (tmp_path / "venv").symlink_to(sys.prefix)
    python = tmp_path / "venv" / os.path.relpath(sys.executable, sys.prefix)
    command = [
        python,
        "-m",
        "snakemake",
        "-n",
        "-s",
        bundle / "Snakefile",
        "--configfile=study.yaml",
    ]
    result = subprocess.run(
        command, cwd=finished.folder, capture_output=True, text=True, check=True
    )
    assert {"write_tables"} <= job_counts(result.stdout).keys() <= PAGES


def test_changed_resources_device_and_shards_train_nothing(finished):
    finished.change(train={"device": "cuda"}, styles={"shard_size": 5}, local_disk="/tmp")
    resources = ["--set-threads", "train=2", "--set-resources", "train:mem_mb=999"]
    assert not {"train", "predict"} & finished.jobs(*resources).keys()


def test_a_purged_cache_trains_nothing(finished):
    shutil.rmtree(finished.folder / "cache")
    assert not {"train", "predict"} & finished.jobs().keys()


def test_only_the_deleted_run_is_trained_again(finished):
    shutil.rmtree(finished.runs()[0].parent)
    assert finished.jobs() == {"train": 1, "predict": 1, "write_tables": 1, "all": 1}


def test_a_new_grid_value_trains_only_its_runs(finished):
    finished.change(grid={"dann_lambda": [0.1, 0.01, 1]})
    assert finished.jobs() == {"train": 2, "predict": 1, "write_tables": 1, "all": 1}


def test_a_purge_and_a_new_value_refill_the_cache_and_train_only_the_new_run(finished):
    shutil.rmtree(finished.folder / "cache")
    before = {path: path.stat().st_mtime_ns for path in finished.runs()}
    jobs = finished.change(grid={"dann_lambda": [0.1, 0.01]}).jobs()
    assert (jobs["train"], jobs["pack"], jobs["stylize"]) == (1, 1, 2)
    finished.publish()
    assert before == {path: path.stat().st_mtime_ns for path in before}
    assert len(finished.table("tables/runs.csv")) == 5


def test_only_the_purged_shard_is_stylized_again(finished):
    next(finished.folder.glob("cache/stylize/*/*.arrow")).unlink()
    jobs = finished.change(grid={"dann_lambda": [0.1, 0.01]}).jobs()
    assert (jobs["stylize"], jobs["train"], "pack" in jobs) == (1, 1, False)


def test_a_changed_image_retrains_all_even_with_its_size_and_time_kept(finished):
    path = save(finished.folder / "photos/cat/x.bmp", picture(1))
    first, times = finished.graph(), path.stat()
    save(path, picture(2))
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert not {r.output for r in first.all_runs} & {r.output for r in finished.graph().all_runs}
    assert finished.jobs()["train"] == 4


@pytest.mark.parametrize(
    ("change", "trained"),
    [
        ({"styles": {"alpha": 0.5}}, 3),  # `base` never trains on stylized images.
        ({"train": {"batch_size": 4}}, 4),
        ({"seed": 1}, 4),
    ],
)
def test_a_changed_setting_retrains_all_that_it_affects(finished, change, trained):
    jobs = finished.change(**change).jobs()
    assert (jobs["train"], jobs["predict"]) == (trained, 4)


def test_old_runs_are_kept_and_reused_when_the_change_is_undone(finished):
    before = finished.table("tables/summary.csv")
    finished.change(grid={"regimes": ["base"]}, train={"max_epochs": 1}).work()
    finished.snakemake("--cores=2")
    assert len(finished.runs()) == 5
    assert not (finished.folder / "results/tables/dann.csv").exists()
    finished.change(grid={"regimes": list(before.regime)}, train={"max_epochs": 2})
    assert job_counts(finished.snakemake("--cores=2")).keys() <= PAGES
    assert finished.table("tables/summary.csv").equals(before)


def test_file_times_neither_retrain_nor_lose_a_result(finished):
    before = finished.table("tables/summary.csv")
    for path in finished.runs():
        path.touch()
    assert finished.jobs() == {}
    finished.snakemake("--cores=1", "--forcerun", "write_tables")
    assert finished.table("tables/summary.csv").equals(before)


def test_tables_are_rewritten_after_a_run_is_retrained_outside_snakemake(finished):
    shutil.rmtree(finished.runs()[0].parent)
    finished.work()
    assert finished.jobs() == {"write_tables": 1, "all": 1}


def test_adding_probes_trains_nothing_and_fills_the_table(finished, tmp_path):
    sketches = make_photos(tmp_path / "sketches", ["Cat", "Dog"], 3)
    names = [name for name in PROBES if name != "unseen_styles"]
    finished.change(probes=names, datasets={"pets": {"extra_tests": {"sketches": str(sketches)}}})
    jobs = finished.jobs()
    assert (jobs["probe_images"], jobs["probe"]) == (3, 4)
    assert not {"train", "stylize"} & jobs.keys()
    finished.work()
    finished.snakemake("--cores=1")
    table = pd.read_csv(finished.folder / "results/tables/probes.csv")
    assert set(table.probe) == set(names)
    ratios = table[table.measure == "shape_bias"]
    assert ratios.few_hits.all()
    assert ratios.value[ratios.cue_missing.astype(bool)].isna().all()
    assert set(table.verdict[table.probe == "cues"]) == {"unclear"}
    shares = table[~table.measure.isin(["kept", "lead_over_chance", "follows_background"])]
    assert shares.low.min() >= 0
    assert shares.high.max() <= 100
    plain = (
        table[table.measure == "accuracy"].set_index(["regime", "probe", "condition"]).sort_index()
    )
    assert len(plain.loc["base", "corruptions"]) == 25
    assert list(plain.minus_base["dann"]) == pytest.approx(
        list(plain.value["dann"] - plain.value["base"])
    )
    clean = plain.value[:, "suppression", "clean"]
    summary = pd.read_csv(finished.folder / "results/tables/summary.csv", index_col="regime")
    assert clean.to_dict() == summary.base_accuracy.to_dict()
    assert "Domain separability" in (finished.folder / "results/report.html").read_text()
