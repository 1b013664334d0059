"""These tests run studies on pretended GPUs, with the workstation's profile and with none."""

import os
import re
import signal
import time

import pytest
from support import ROOT

from shapebias.common.hardware import sharing

PROFILE = f"--profile={ROOT / 'profiles/workstation'}"
GPUS = ["1", "3", "4", "6"]
# In this stand-in for training, a job notes its GPU and waits for the test. It needs no PyTorch, so
# four can run at once on two cores.
PRETEND = """
import os, pathlib, sys, time, types
def train(task):
    note = pathlib.Path(f"notes/{os.getpid()}")
    note.write_text(os.environ["CUDA_VISIBLE_DEVICES"])
    while note.exists():
        time.sleep(0.1)
    task.folder.mkdir(parents=True, exist_ok=True)
    pathlib.Path(task.output).write_text('{"format": 1, "state": "diverged"}')
if "shapebias.jobs" in sys.orig_argv:
    sys.modules["shapebias.jobs.stages.train"] = types.SimpleNamespace(train=train)
"""


@pytest.fixture(autouse=True)
def _four_gpus(monkeypatch, tmp_path):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", ",".join(GPUS))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user cache"))


def test_eight_runs_share_four_gpus_and_a_killed_job_frees_its_own(study, tmp_path, monkeypatch):
    grid = {"regimes": ["base"], "weight_decay": [n / 100 for n in range(8)]}
    study.change(grid=grid, styles={"test": False}).work(
        lambda g: [*g.packs.values(), *g.downloads]
    )
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text(PRETEND)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)
    (notes := study.folder / "notes").mkdir()

    def running(count):
        deadline = time.monotonic() + 200
        while (
            len(found := {int(n.name): text for n in notes.iterdir() if (text := n.read_text())})
            < count
        ):
            assert time.monotonic() < deadline
            assert driver.poll() is None, (study.folder / "driver.log").read_text()
            time.sleep(0.1)
        return found

    with (study.folder / "driver.log").open("w") as log:
        driver = study.start("runs", PROFILE, "--cores=8", stdout=log, stderr=log)
        try:
            first = running(4)
            assert sorted(first.values()) == GPUS
            os.kill(killed := min(first), signal.SIGKILL)
            (notes / str(killed)).unlink()
            (new,) = (second := running(4)).keys() - first.keys()
            assert second[new] == first[killed]
            for pid in second:
                (notes / str(pid)).unlink()
            last = running(4)
            assert sorted(last.values()) == GPUS
            for pid in last:
                (notes / str(pid)).unlink()
            assert driver.wait(timeout=200) == 0
        finally:
            for note in notes.iterdir():
                note.unlink()
            driver.kill()
    assert len(study.runs()) == 8


def test_without_a_profile_each_gpu_job_asks_for_one_gpu_and_its_share_of_the_cores(study):
    output = study.change(train={"device": "auto"}).snakemake("-n", "--cores=8")
    jobs = dict(re.findall(r"rule (\w+):\n((?:    .*\n)+)", output))
    assert ("gpu=1" in jobs["train"], "threads: 2" in jobs["train"]) == (True, True)
    assert ("gpu=1" in jobs["check_gpu"], "gpu=" in jobs["pack"]) == (True, False)


def test_plan_speaks_of_slurm_only_where_it_is_used(study, cli, monkeypatch):
    cli("init", study.folder / "new")
    (study.folder / "new/profiles").rename(study.folder / "profiles")
    monkeypatch.setenv("PATH", "")
    for flags in ([], ["--profile=profiles/workstation"]):
        text = cli("plan", *flags, cwd=study.folder).stdout
        assert not re.search("(?i)slurm|sbatch", text)
    assert "the GPUs 1, 3, 4, 6" in text
    profile = study.folder / "profiles/slurm/config.yaml"
    profile.write_text(
        profile.read_text().replace("# slurm_account: my_lab", "slurm_account: 00417")
    )
    assert "as 271" in cli("plan", cwd=study.folder).stdout


@pytest.mark.parametrize(
    ("value", "gpus"), [("", []), ("-1", []), ("2, 0,-1,1", ["2", "0"]), ("GPU-a1", ["GPU-a1"])]
)
def test_only_the_users_gpus_count(monkeypatch, value, gpus):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", value)
    assert sharing.visible_gpus() == gpus
