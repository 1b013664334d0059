"""status, plan, partial tables, diverged runs and the shared cache."""

import contextlib
import json
import shlex
import shutil
import stat
import subprocess

import pytest
from support import ROOT, job_counts

from shapebias.cluster import causes, queue
from shapebias.cluster.plan import study_plan
from shapebias.cluster.profile import check_profile
from shapebias.devices import choose_device
from shapebias.errors import UserError
from shapebias.report.results import Results
from shapebias.study import cache, records
from shapebias.study.grid import Cell


def test_a_failed_run_is_named_and_the_other_cells_get_their_tables(finished, cli):
    finished.change(grid={"dann_lambda": [0.1, 1]})
    failing = finished.graph().course(Cell("pets", "squeezenet1_1", "dann")).runs[1]
    (finished.folder / failing.folder / "history.csv").mkdir(parents=True)
    finished.snakemake("--cores=2", "--keep-going", fails=True)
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


@pytest.mark.parametrize("sound_rates", [[], [[1e-3, 1e-4]]])
def test_a_diverged_run_is_neither_retried_nor_selected(study, cli, sound_rates):
    study.change(grid={"regimes": ["base"], "learning_rates": [[1e30, 1e30], *sound_rates]}).work()
    assert "train" not in job_counts(study.snakemake("--cores=2"))
    runs = study.table("tables/runs.csv")
    assert list(zip(runs.state, runs.selected, strict=True)) == [
        ("diverged", "False"),
        *[("finished", "True")] * len(sound_rates),
    ]
    assert study.table("tables/summary.csv").state[0] == ("final" if sound_rates else "diverged")
    assert json.loads(cli("status", "--json", cwd=study.folder).stdout)["totals"]["diverged"] == 1


def test_out_of_memory_is_read_from_slurms_log(study, monkeypatch):
    (run, _) = study.graph().all_runs
    monkeypatch.chdir(study.folder)
    log = queue.LOGS / queue.log_folder(run) / "7.log"
    log.parent.mkdir(parents=True)
    log.write_text("slurmstepd: error: Detected 1 oom-kill event(s) in StepId=7.0.")
    note = {"slurm_id": "7", "cause": None}
    assert causes.explain(run, note, None, None) == ("out of memory", str(log))


def test_plan_guesses_until_runs_have_finished(study, finished, cli):
    def training(folder):
        stages = json.loads(cli("plan", "--json", cwd=folder).stdout)["stages"]
        return next(stage for stage in stages if stage["stage"] == "train")

    assert (training(study.folder)["jobs"], training(study.folder)["basis"]) == (2, "guess")
    measured = training(finished.change(grid={"gamma": [0.5, 0.2]}).folder)
    assert (measured["jobs"], measured["basis"]) == (4, "finished runs on cpu")
    seconds = sum(json.loads(path.read_text())["seconds"] for path in finished.runs())
    assert measured["gpu_hours"] * 3600 == pytest.approx(seconds, rel=0.1)


def test_plan_counts_each_probe_at_its_own_limit(study):
    study.change(datasets={"dice": {"render": 200}}, grid={"datasets": ["dice"]})

    def hours(limit):
        study.change(probes=["corruptions"], probe_images_for={"corruptions": limit})
        stages = study_plan(study.graph())["stages"]
        return {stage["stage"]: stage["gpu_hours"] for stage in stages}

    with contextlib.chdir(study.folder):
        few, many = hours(10), hours(30)
    for stage in ("probe_images", "probe"):
        assert many[stage] == pytest.approx(3 * few[stage])


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("", "", None),
        ("gpu: 1", "gpus: 1", "'gpus' is silently ignored"),
        ("# gpu_model: a100", "gpu_model: a100-80", "hyphen"),
        ("  stylize: *", "  stylise: *", "Did you mean 'stylize'"),
    ],
)
def test_the_profile_is_checked(tmp_path, monkeypatch, old, new, problem):
    monkeypatch.setenv("PATH", "")
    text = (ROOT / "profiles/slurm/config.yaml").read_text()
    (tmp_path / "config.yaml").write_text(text.replace(old, new))
    problems = " ".join(check_profile(tmp_path)[0])
    assert problem in problems if problem else not problems


def test_auto_refuses_the_cpu_only_in_a_job_that_was_given_a_gpu(monkeypatch):
    if choose_device("auto").type == "cuda":
        pytest.skip("this machine's GPU works")
    monkeypatch.setenv("SLURM_JOB_ID", "1")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    assert choose_device("cpu").type == "cpu"
    with pytest.raises(UserError, match="This job was given a GPU"):
        choose_device("auto")


def test_two_studies_fill_one_cache_at_once_and_a_third_stylizes_nothing(new_study, tmp_path, cli):
    shared = tmp_path / "shared"
    first, second, third = (
        new_study(name).change(cache=str(shared), grid={"regimes": ["stylized"]}) for name in "abc"
    )
    drivers = [s.start("--cores=1", "runs", stderr=subprocess.PIPE) for s in (first, second)]
    for process in drivers:
        output = process.communicate()[1]
        assert process.returncode == 0, output
    models = [s.runs()[0].with_name("model.safetensors").read_bytes() for s in (first, second)]
    assert models[0] == models[1]
    assert third.jobs("runs") == {"train": 1, "runs": 1}
    assert all(path.stat().st_mode & stat.S_IWGRP for path in (shared, *shared.rglob("*")))
    entries = json.loads(cli("cache", shared, "--json").stdout)
    assert sorted(entry["entry"].split("/")[0] for entry in entries) == [
        *["fetch_weights"] * 3,
        *("pack", "style_bank", "stylize"),
    ]
    assert all(entry["bytes"] and entry["state"] == "whole" for entry in entries)


def test_an_entry_of_a_newer_format_is_refused_and_kept(tmp_path):
    (tmp_path / cache.MARKER).write_text('{"format": 2}')
    with pytest.raises(UserError, match="upgrade"):
        cache.fill(tmp_path, {}, lambda folder: None)
    assert (tmp_path / cache.MARKER).exists()


def test_staged_shards_give_the_same_run_and_leave_nothing(new_study, tmp_path, monkeypatch):
    (tmp_path / "disk").mkdir()
    monkeypatch.setenv("NODE_DISK", str(tmp_path / "disk"))
    plain, staged = new_study("plain"), new_study("staged").change(local_disk="$NODE_DISK")
    for study in (plain, staged):
        (run,) = study.change(grid={"regimes": ["dann"]}).work().all_runs
    assert "Staged" in (staged.folder / run.log).read_text()
    assert len({(s.folder / run.folder / "history.csv").read_text() for s in (plain, staged)}) == 1
    assert not list((tmp_path / "disk").iterdir())


def test_a_diverged_first_seed_and_a_missing_repeat_are_marked(study, monkeypatch):
    study.change(grid={"regimes": ["base"], "seeds": [0, 1]}, probes=["separability"])
    (course,) = study.work().courses
    monkeypatch.chdir(study.folder)
    first = course.runs[0]
    shutil.move(course.runs[1].folder, "aside")
    frames = Results(study.graph()).frames
    assert {*frames["summary"].state, *frames["probes"].state} == {"provisional"}
    shutil.move("aside", course.runs[1].folder)
    records.write_record(first.folder, first.record() | {"state": records.DIVERGED})
    results = Results(study.work())
    assert (results.is_complete, list(results.frames["summary"].seeds)) == (True, [1])
    assert "leaves out seeds that diverged" in results.tables["summary"].text()
