"""These tests check that an interrupted run resumes to the same result as an uninterrupted one."""

import errno
import json
import multiprocessing
import os
import pkgutil
import re
import resource
import shutil
import signal
import sys
from pathlib import Path

import pytest
import torch
from support import JobFailed, read_csv
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from shapebias.common import files
from shapebias.jobs import attempts
from shapebias.jobs.__main__ import main
from shapebias.spec import records
from shapebias.study.storage import frozen_files
from shapebias.training.checkpoints import Checkpoints
from shapebias.training.loop import Trainer

TRAINER = "shapebias.training.loop:Trainer"


def only_runs(graph):
    return graph.all_runs


@pytest.fixture
def resumable(study):
    """Return a study whose one run has every kind of state that a checkpoint must restore.

    SqueezeNet's dropout uses the random generator, and DANN has a second head.
    """
    return study.change(grid={"regimes": ["dann"]}, train={"max_epochs": 4, "milestones": [2]})


def outcome(study):
    (record,) = study.runs()
    return [record.with_name(name).read_bytes() for name in (records.MODEL, records.HISTORY)]


def uninterrupted(study):
    study.work(only_runs)
    expected = outcome(study)
    shutil.rmtree(study.folder / "results/runs")
    return expected


def sabotaged_job(folder, variables, output, owner, name, nth, number):
    """Run the real job, and send it the signal `number` at the nth call of one function."""
    os.chdir(folder)
    os.environ.update(variables)
    torch.set_num_threads(int(variables["OMP_NUM_THREADS"]))
    owner, calls = pkgutil.resolve_name(owner), []
    original = getattr(owner, name)

    def wrapper(*args, **kwargs):
        calls.append(1)
        if len(calls) == nth:
            if name == "save":
                args[1].write(b"half a checkpoint")
                args[1].flush()
            os.kill(os.getpid(), number)
        return original(*args, **kwargs)

    setattr(owner, name, wrapper)
    sys.exit(main(output))


def sabotage(study, *point):
    """Run a training job that signals itself at `point`, and return its exit code and log.

    To save time, each job is forked from one server process that has already imported PyTorch.
    """
    (run,) = study.graph().all_runs
    (frozen_file,) = study.folder.glob(".shapebias/studies/*.json")
    variables = {
        frozen_files.VARIABLE: str(frozen_file),
        "OMP_NUM_THREADS": str(torch.get_num_threads()),
    }
    (study.folder / run.log).unlink()
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["shapebias.jobs.stages.train", "shapebias.report.publish"])
    job = context.Process(target=sabotaged_job, args=(study.folder, variables, run.output, *point))
    job.start()
    job.join()
    return job.exitcode, (study.folder / run.log).read_text()


def test_signals_at_many_points_change_nothing(resumable):
    expected = uninterrupted(resumable)
    points = [  # An epoch has six steps.
        (TRAINER, "_step", 2, signal.SIGTERM, 75, ""),
        (TRAINER, "_validate", 1, signal.SIGURG, 75, "after 0 epochs and 2 steps"),
        (TRAINER, "_step", 3, signal.SIGKILL, -9, "after 0 epochs and 6 steps"),
        # The first epoch's checkpoint may not have been fully written yet.
        (
            TRAINER,
            "_validate",
            2,
            signal.SIGTERM,
            75,
            "after (0 epochs and 6|1 epochs and 0) steps",
        ),
        ("os", "fsync", 2, signal.SIGTERM, 75, "after [12] epochs and 6 steps"),
        (
            "shapebias.spec.records",
            "write_record",
            1,
            signal.SIGKILL,
            -9,
            "after [23] epochs and 0",
        ),
    ]
    for *point, code, resumed in points:
        exit_code, log = sabotage(resumable, *point)
        assert (exit_code, bool(re.search(resumed, log))) == (code, True), log
        assert not resumable.runs()
    resumable.work(only_runs)
    assert outcome(resumable) == expected
    (record,) = resumable.runs()
    assert json.loads(record.read_text())["updates"] == 24
    curve = EventAccumulator(str(record.parent)).Reload().Scalars("train_loss")
    losses = read_csv(record.with_name(records.HISTORY)).train_loss.astype(float)
    assert [point.step for point in curve] == [1, 2, 3, 4]
    assert [point.value for point in curve] == pytest.approx(list(losses))
    assert not [*record.parent.glob("checkpoint*"), *record.parent.glob(".*.partial")]


def test_checkpoints_are_timed_and_a_kill_while_saving_changes_nothing(resumable, monkeypatch):
    saved, save = [], Checkpoints.save
    monkeypatch.setattr(
        Checkpoints, "save", lambda own, s: saved.append(s["progress"]["updates"]) or save(own, s)
    )
    expected = uninterrupted(resumable)
    assert saved == [6]
    (frozen_file,) = resumable.folder.glob(".shapebias/studies/*.json")
    frozen_file.unlink()
    resumable.change(speed={"checkpoint_minutes": 0}).work(lambda _: [])
    assert sabotage(resumable, "torch", "save", 4, signal.SIGKILL)[0] == -9
    (run,) = resumable.work(only_runs).all_runs
    assert "0 epochs and 3 steps" in (resumable.folder / run.log).read_text()
    assert outcome(resumable) == expected


def test_status_and_the_history_show_a_run_while_it_trains(resumable, monkeypatch, cli):
    seen, validate = [], Trainer._validate

    def look(trainer, stop):
        (history,) = Path().glob("results/runs/**/history.csv") if seen else [None]
        seen.append((history and len(read_csv(history)), cli("status", cwd=Path.cwd()).stdout))
        return validate(trainer, stop)

    monkeypatch.setattr(Trainer, "_validate", look)
    monkeypatch.setattr(attempts, "is_running_here", lambda _: True)
    resumable.work(only_runs)
    assert [rows for rows, _ in seen] == [None, 1, 2, 3]
    assert re.search(r"dann/\S+/seed0 +2 of 4 +\d+\.\d +[\d,]+ +0:\d\d:\d\d", seen[2][1])
    assert 0 < records.read_record(resumable.runs()[0])["waiting_share"] < 1


def fail_on_save(monkeypatch, nth):
    original, calls = Checkpoints.save, []

    def save(self, state):
        calls.append(state)
        if len(calls) == nth:
            raise OSError(errno.EIO, "the node went down")
        original(self, state)

    monkeypatch.setattr(Checkpoints, "save", save)


@pytest.mark.parametrize("damage", ["cut", "flipped"])
def test_a_damaged_checkpoint_is_reported_and_the_previous_is_used(resumable, monkeypatch, damage):
    resumable.change(speed={"checkpoint_minutes": 0})
    expected = uninterrupted(resumable)
    fail_on_save(monkeypatch, 3)
    with pytest.raises(JobFailed):
        resumable.work(only_runs)
    (latest,) = resumable.folder.glob("results/runs/**/checkpoint.pt")
    data = bytearray(latest.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 256] = b"\xff" * 256
    latest.write_bytes(data[:1000] if damage == "cut" else data)
    monkeypatch.undo()
    (run,) = resumable.work(only_runs).all_runs
    log = (resumable.folder / run.log).read_text()
    assert "checkpoint.pt is damaged" in log
    assert "0 epochs and 1 steps" in log
    assert outcome(resumable) == expected


def test_a_full_disk_at_any_write_leaves_no_incomplete_output(study, monkeypatch):
    """Fail each job at its first write, then at its second, and so on until the job succeeds."""
    study.change(grid={"regimes": ["stylized"]}, train={"max_epochs": 1})
    study.work()
    made = ["results/runs/**/model.safetensors", "results/selected/**/*.csv", "cache/**/*.arrow"]

    def contents():
        return {p: p.read_bytes() for pattern in made for p in study.folder.glob(pattern)}

    expected, failures, state = contents(), [], {"allowed": 0, "writes": 0}
    for name in ("results", "cache"):
        shutil.rmtree(study.folder / name)

    def fsync(descriptor):
        if "attempts" in Path(f"/proc/self/fd/{descriptor}").readlink().parts:
            return
        state["writes"] += 1
        if state["writes"] > state["allowed"]:
            os.truncate(f"/proc/self/fd/{descriptor}", 10)
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(files.os, "fsync", fsync)
    while True:
        state["writes"] = 0
        try:
            study.work()
            break
        except JobFailed as failure:
            assert "No space left" in str(failure).splitlines()[-1]  # noqa: PT017
            job = set(study.folder.glob("logs/**/*.log")), len(contents())
            state["allowed"] = state["allowed"] + 1 if failures and failures[-1] == job else 0
            failures.append(job)
        assert contents().items() <= expected.items()
        assert not list(study.folder.glob("**/.*.partial"))
    assert len(failures) > 10
    assert contents() == expected


def test_a_write_that_the_system_cuts_short_keeps_the_last_checkpoint(tmp_path):
    checkpoints = Checkpoints(tmp_path)
    checkpoints.save({"weights": torch.ones(3)})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, limits[1]))
    try:
        with pytest.raises(OSError, match="File too large"):
            checkpoints.save({"weights": torch.zeros(1_000_000)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert checkpoints.load()["weights"].tolist() == [1, 1, 1]
    assert list(tmp_path.iterdir()) == [checkpoints.latest]


def test_a_record_that_snakemake_deleted_is_restored_without_training(resumable):
    (run,) = resumable.work(only_runs).all_runs
    (record,) = resumable.runs()
    text = record.read_text()
    record.unlink()
    resumable.work(only_runs)
    assert "had already finished" in (resumable.folder / run.log).read_text()
    assert record.read_text() == text
