"""These tests run studies on a real one-node SLURM, with the shipped profile and fake GPUs."""

import contextlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import time

import pytest
from support import ROOT, job_counts, make_paintings, read_csv, save

from shapebias.common.errors import UserError
from shapebias.common.files import locked
from shapebias.driver.slurm import queue

pytestmark = pytest.mark.slurm
SHIPPED = ROOT / "profiles/slurm"
QUICKLY = ["--slurm-init-seconds-before-status-checks=1", "--seconds-between-status-checks=1"]
PROFILE = ["--profile", str(SHIPPED), *QUICKLY]


@pytest.fixture(autouse=True)
def _only_on_the_test_cluster():
    if not os.environ.get("SHAPEBIAS_TEST_CLUSTER"):
        pytest.fail("Run these through `make test-slurm`, never on a cluster that others use.")


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.5)
    return result


def jobs_of(study, task=None, state=None):
    with contextlib.chdir(study.folder):
        jobs = [job for job in queue.jobs() if not task or job.logs == queue.log_folder(task)]
    return [job for job in jobs if state in (None, job.state)]


def shapebias(study, *arguments):
    command = [sys.executable, "-m", "shapebias", *map(str, arguments)]
    return subprocess.run(command, cwd=study.folder, capture_output=True, text=True).stdout


def status(study):
    return json.loads(shapebias(study, "status", "--json"))


@contextlib.contextmanager
def driver(study, *arguments, profile=SHIPPED):
    with (study.folder / "driver.log").open("a") as log:
        process = study.start(
            *arguments, "--profile", str(profile), *QUICKLY, stdout=log, stderr=log
        )
        try:
            yield process
        finally:
            process.kill()
            for job in jobs_of(study):
                if job.is_live and sys.exc_info()[0]:
                    queue.slurm("scancel", job.id)


def gpu_partition(study, name):
    """Copy the shipped profile, fill in its GPU partition and model, and return its folder."""
    text = (SHIPPED / "config.yaml").read_text()
    text = text.replace("# slurm_partition: gpu", f"slurm_partition: {name}")
    (study.folder / "profile").mkdir()
    (study.folder / "profile/config.yaml").write_text(
        text.replace("# gpu_model: a100", "gpu_model: fake")
    )
    return study.folder / "profile"


def base_runs(study, **grid):
    """Return the study's `base` runs, after putting all their inputs into the cache."""
    study.change(grid={"regimes": ["base"], **grid})
    return study.work(lambda graph: [*graph.stylized.values(), *graph.downloads]).all_runs


def stall(study, run):
    """Return a context manager that holds a run's lock, so that the run's job has to wait."""
    return locked(study.folder / run.folder / ".lock")


def is_stalled(study, run):
    log = study.folder / run.log
    return log.exists() and "Waiting for another job" in log.read_text()


def test_a_study_reaches_its_tables_and_only_gpu_work_asks_for_a_gpu(new_study):
    study = new_study("Mes données (2)")
    (study.folder / "mine.py").write_text(
        "import shapebias\nclass Dark(shapebias.Regime):\n    def transform(self, x): return x / 2"
    )
    study.change(regimes={"dark": {"class": "mine.py:Dark"}}, grid={"regimes": ["dark", "dann"]})
    assert "error" not in shapebias(study, "plan", "--profile", ROOT / "profiles/slurm")
    study.snakemake(*PROFILE)
    assert list(study.table("tables/summary.csv").state) == ["final", "final"]
    asked = [
        (
            job.logs.split("/")[0],
            queue.slurm("squeue", "-hj", job.id, "-tall", "-Otres-per-job:").strip(),
        )
        for job in jobs_of(study)
    ]
    on_gpu = ["predict", "predict", "style_bank", "stylize", "train", "train"]
    assert sorted(asked) == [("rule_pack", "N/A"), *((f"rule_{r}", "gres:gpu:1") for r in on_gpu)]
    assert status(study)["totals"]["done"] == 2


def test_the_regimes_for_a_shift_train(study):
    def is_prepared(task):  # The teacher's features, at 224 px, are left to the cluster.
        return task.rule in ("fetch_weights", "pack") or (
            task.rule == "embed" and task.spec.size < 224
        )

    make_paintings(study.folder / "new")
    for label in ("cat", "dog"):
        save(study.folder / f"few/{label}/new.png")
    study.change(
        datasets={"pets": {"unlabelled": "new", "labelled": "few"}},
        grid={"regimes": ["frozen", "frozen_adapt", "color_jitter", "adapt"]},
        variants={"on_target": {"regime": "dann", "train": {"dann_domain": "unlabelled"}}},
        train={"teacher": "squeezenet1_1"},
        styles={"test": False},
        speed={"runs_per_job": 5},
    ).work(lambda graph: [n for run in graph.all_runs for n in run.needs if is_prepared(n)])
    study.snakemake("runs", *PROFILE)
    assert len(study.runs()) == 5
    rules = sorted(job.logs.split("/")[0].removeprefix("rule_") for job in jobs_of(study))
    assert rules == ["embed"] * 3 + ["train_together"]


def test_the_first_job_finds_that_the_gpu_cannot_be_used(study):
    base_runs(study.change(train={"device": "auto"}))
    study.snakemake("runs", *PROFILE, fails=True)
    (failure,) = status(study)["failures"]
    assert "given a GPU" in failure["cause"]
    assert [job.logs.partition("/")[0] for job in jobs_of(study)] == ["rule_check_gpu"]
    assert "check_gpu" not in study.jobs("splits", *PROFILE)
    assert study.change(grid={"datasets": ["dvc"]}).jobs("stylized", *PROFILE)["check_gpu"] == 1


@pytest.mark.long
def test_a_hidden_partition_and_a_node_that_goes_down(study, tmp_path, monkeypatch):
    """Run `squeue` as the user `nobody`, because root can see even hidden partitions."""
    shim = tmp_path / "bin/squeue"
    shim.parent.mkdir()
    shim.write_text(f'#!/bin/sh\nexec setpriv --reuid=nobody {shutil.which("squeue")} "$@"\n')
    shim.chmod(0o755)
    monkeypatch.setenv("PATH", f"{shim.parent}:{os.environ['PATH']}")
    (run,) = base_runs(study)
    node = f"NodeName={queue.slurm('sinfo', '-h', '-pcpu', '-o%N').strip()}"
    with driver(study, "runs", profile=gpu_partition(study, "hidden")) as process:
        with stall(study, run):
            wait_for(lambda: is_stalled(study, run))
            (job,) = jobs_of(study, run)
            assert job.id not in queue.slurm("squeue", "-h", "-o%i").split()
            # Some sites disable requeueing.
            queue.slurm("scontrol", "update", f"JobId={job.id}", "Requeue=0")
            queue.slurm("scontrol", "update", node, "State=DOWN", "Reason=test")
            try:
                wait_for(lambda: jobs_of(study, run, "NODE_FAIL"))
            finally:
                with contextlib.suppress(UserError):  # The node may have come back by itself.
                    queue.slurm("scontrol", "update", node, "State=RESUME")
            wait_for(lambda: len(jobs_of(study, run)) == 2)
        assert process.wait(timeout=240) == 0
    assert len(study.runs()) == 1


def test_plan_asks_slurm_about_the_profile(study):
    assert "Invalid partition" in shapebias(
        study, "plan", "--profile", gpu_partition(study, "gpuu")
    )


def test_neither_a_second_driver_nor_a_restart_submits_a_live_run_again(study):
    (run,) = base_runs(study)
    with stall(study, run), driver(study, "runs") as first:
        wait_for(lambda: is_stalled(study, run))
        assert status(study)["totals"]["running"] == 1
        assert "cannot be locked" in study.snakemake("runs", *PROFILE, fails=True)
        first.kill()
        first.wait()
        study.snakemake("--unlock")
        second = study.start("runs", *PROFILE, stderr=subprocess.PIPE)
        assert any("earlier driver" in line for line in second.stderr)
    output = second.communicate(timeout=240)[1]
    assert second.returncode == 0, output
    assert len(jobs_of(study, run)) == len(study.runs()) == 1


@pytest.mark.long
def test_a_shared_job_that_is_killed_resumes(study):
    first, second = base_runs(study.change(speed={"runs_per_job": 2}), weight_decay=[0.1, 0])
    with driver(study, "runs") as process:
        with stall(study, second):
            wait_for(lambda: is_stalled(study, second) and study.runs())
            assert status(study)["totals"]["running"] == 1
            (job,) = jobs_of(study)
            asked = queue.slurm(
                "squeue", "-hj", job.id, "-Otres-per-job:|,TimeLimit:|,cpus-per-task:"
            )
            assert asked.strip() == "gres:gpu:1|4:00:00|8"
            queue.slurm("scancel", "--signal=KILL", job.id)
            wait_for(lambda: not jobs_of(study)[0].is_live)
        assert process.wait(timeout=240) == 0
    assert len(study.runs()) == len(jobs_of(study)) == 2
    assert (study.folder / first.log).read_text().count("Epoch 1 ") == 1


@pytest.mark.long
def test_cancelled_timed_out_and_failing_jobs_are_reported_and_then_completed(study):
    cancelled, late, failing, sound = base_runs(study, weight_decay=[0.1, 0.01, 0.001, 0])
    obstacle = study.folder / failing.folder / "history.csv"
    obstacle.mkdir(parents=True)
    with stall(study, cancelled), stall(study, late), driver(study, "--retries=0") as process:
        wait_for(lambda: is_stalled(study, cancelled) and is_stalled(study, late))
        queue.slurm("scancel", jobs_of(study, cancelled)[0].id)
        queue.slurm("scontrol", "update", f"JobId={jobs_of(study, late)[0].id}", "TimeLimit=1")
        assert process.wait(timeout=400) == 1
    assert study.runs() == [study.folder / sound.output]
    report = status(study)
    causes = {failure["output"]: failure["cause"].split(":")[0] for failure in report["failures"]}
    assert causes == {
        cancelled.output: "cancelled",
        late.output: "time limit",
        failing.output: "IsADirectoryError",
    }
    assert all((study.folder / failure["log"]).exists() for failure in report["failures"])
    assert job_counts(shapebias(study, *shlex.split(report["rerun"])[1:], "-n"))["train"] == 3
    obstacle.rmdir()
    study.snakemake("--retries=0", *PROFILE)
    assert list(study.table("tables/runs.csv").state) == ["finished"] * 4
    assert len(jobs_of(study, sound)) == 1
    assert status(study)["failures"] == []


@pytest.mark.long
def test_a_run_longer_than_the_time_limit_resumes_in_a_larger_job(study):
    # SLURM checks time limits every 30 s, and the run must outlast that on a fast machine.
    (run,) = base_runs(study.change(train={"max_epochs": 2000, "patience": 2000}))
    with driver(study, "runs", "--set-threads", "train=1") as process:
        wait_for((study.folder / run.folder / "checkpoint.pt").exists)
        queue.slurm("scontrol", "update", f"JobId={jobs_of(study, run)[0].id}", "TimeLimit=2")
        assert process.wait(timeout=900) == 0
    first, second = jobs_of(study, run)
    assert (first.state, second.state) == ("FAILED", "COMPLETED")
    assert queue.slurm("squeue", "-hj", second.id, "-tall", "-o%l %m").split() == [
        "8:00:00",
        "24000M",
    ]
    assert "Resuming after" in (study.folder / run.log).read_text()
    epochs = read_csv(study.folder / run.folder / "history.csv").epoch
    assert list(epochs.astype(int)) == list(range(1, 2001))


@pytest.mark.long
@pytest.mark.parametrize("partition", ["requeue", "cancel"])
def test_a_preempted_run_is_requeued_and_finishes(study, partition):
    (run,) = base_runs(study)
    with driver(study, "runs", profile=gpu_partition(study, partition)) as process:
        with stall(study, run):
            wait_for(lambda: is_stalled(study, run))
            queue.slurm("sbatch", "-pgpu", "--gpus=4", f"--output={os.devnull}", "--wrap=sleep 1")
            wait_for(
                lambda: not jobs_of(study, run, "RUNNING") and not jobs_of(study, run, "COMPLETING")
            )
        assert process.wait(timeout=600) == 0
    assert len(study.runs()) == 1
