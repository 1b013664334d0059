"""The estimates of a study's time and disk space."""

import contextlib
import json

import pytest
from support import ROOT

from shapebias.driver.planning import costs
from shapebias.driver.planning.costs import work_of
from shapebias.driver.planning.hardware import Hardware
from shapebias.driver.planning.plan import plan_text, study_plan

LAPTOP, CLUSTER = Hardware(2), Hardware.cluster(100)


def plan_of(study, hardware=LAPTOP):
    with contextlib.chdir(study.folder):
        return study_plan(study.graph(), hardware)


def stage(plan, name):
    return next(stage for stage in plan["stages"] if stage["stage"] == name)


def test_finished_runs_tell_the_speed_of_their_kind_of_device(study, finished, cli, monkeypatch):
    monkeypatch.setattr(costs, "FORKED_START", 0)
    first = stage(json.loads(cli("plan", "--json", cwd=study.folder).stdout), "train")
    assert (first["jobs"], first["basis"], first["gpu_hours"]) == (2, "this processor", 0)
    measured = stage(plan_of(finished.change(grid={"gamma": [0.5, 0.2]})), "train")
    assert (measured["jobs"], measured["basis"]) == (4, "finished runs on cpu")
    seconds = sum(json.loads(path.read_text())["seconds"] for path in finished.runs())
    assert measured["hours"] * 3600 == pytest.approx(seconds, rel=0.1)
    assert stage(plan_of(finished, CLUSTER), "train")["basis"] == "a guess"


def test_the_wall_time_follows_the_hardware(study, monkeypatch):
    study.change(grid={"gamma": [0.1, 0.2, 0.5]}, train={"image_size": 224, "max_epochs": 40})
    one, eight, gpu, cluster = (
        plan_of(study, hardware) for hardware in (Hardware(1), Hardware(8), Hardware(8, 1), CLUSTER)
    )
    assert one["wall_seconds"] > eight["wall_seconds"] > gpu["wall_seconds"]
    assert one["wall_seconds"] > 3600 * one["total"]["hours"]
    # However many GPUs there are, a run must wait for its images, and a test for its run.
    chain = sum(
        stage(cluster, n)["hours"] / stage(cluster, n)["jobs"] for n in ("train", "predict")
    )
    assert gpu["wall_seconds"] > cluster["wall_seconds"] > 3600 * chain
    assert ["GPU hours" in plan_text(plan) for plan in (one, gpu)] == [False, True]
    monkeypatch.setattr(costs, "core_speed", lambda: 1)
    assert plan_of(study, Hardware(1))["wall_seconds"] > 3 * one["wall_seconds"]


def test_a_profile_says_where_the_study_runs(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,2")
    assert Hardware.of(ROOT / "profiles/slurm", None, "auto") == CLUSTER
    assert Hardware.of(ROOT / "profiles/workstation", 6, "auto") == Hardware(6, 2)
    assert Hardware.of(None, 6, "cpu") == Hardware(6)


def test_clip_is_downloaded_and_cached_once_and_embedding_takes_time(study):
    clip = "vit_base_patch32_clip_224.openai"
    frozen = {"regime": "frozen", "model": clip, "train": {"image_size": 224}}
    plan = plan_of(study.change(variants={"frozen": frozen}, grid={"regimes": ["frozen"]}))
    assert plan["to_download"] == [clip]
    assert plan["download_gigabytes"] == pytest.approx(0.605)
    assert stage(plan, "fetch_weights")["gigabytes"] < 0.75  # with the style-transfer network
    assert work_of(next(t for t in study.graph().tasks.values() if t.rule == "embed")).gmac > 100


def test_plan_counts_each_probe_at_its_own_limit(study):
    study.change(datasets={"dice": {"render": 200}}, grid={"datasets": ["dice"]})

    def work(limit):
        study.change(probes=["corruptions"], probe_images_for={"corruptions": limit})
        (probe,) = study.graph().cell_jobs[0].probings
        return [work_of(task).gmac for task in (probe, *probe.probe_images)]

    with contextlib.chdir(study.folder):
        assert work(30) == pytest.approx([3 * gmac for gmac in work(10)])


def test_plan_counts_stylization_and_texture_synthesis_for_probes(study):
    probes = ["suppression", "unseen_styles", "cues"]

    def extra_work(size):
        """Return what two probes need beyond a probe that only edits its images."""
        study.change(probes=probes, train={"image_size": size})
        (tasks,) = study.graph().probe_images.values()
        plain, *others = (work_of(tasks[probe]).gmac for probe in probes)
        return [gmac - plain for gmac in others]

    stylized, synthesised = extra_work(32)
    assert synthesised > stylized > 0
    assert extra_work(448)[1] == pytest.approx(4 * synthesised)


@pytest.mark.parametrize("search", [{"rounds": 4}, {"method": "halving"}])
def test_plan_counts_test_images_before_a_search_has_a_winner(study, search):
    grid = {"regimes": ["base"], "weight_decay": [0, 1e-3, 1e-1]}
    study.change(grid=grid, probes=["cues"], train={"max_epochs": 3})
    plain, searching = (plan_of(study.change(search=s)) for s in ({}, search))
    for name in ("stylize", "probe_images"):
        assert stage(plain, name) == stage(searching, name)
    assert [plan["later"]["cells"] for plan in (plain, searching)] == [0, 1]
