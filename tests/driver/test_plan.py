"""These tests check the estimates of what a study will cost."""

import contextlib
import json

import pytest

from shapebias.driver.plan import plan_text, study_plan
from shapebias.study.costs import Estimator


def test_plan_guesses_until_runs_have_finished(study, finished, cli):
    def training(folder):
        stages = json.loads(cli("plan", "--json", cwd=folder).stdout)["stages"]
        return next(stage for stage in stages if stage["stage"] == "train")

    assert (training(study.folder)["jobs"], training(study.folder)["basis"]) == (2, "guess")
    measured = training(finished.change(grid={"gamma": [0.5, 0.2]}).folder)
    assert (measured["jobs"], measured["basis"]) == (4, "finished runs on cpu")
    seconds = sum(json.loads(path.read_text())["seconds"] for path in finished.runs())
    assert measured["gpu_hours"] * 3600 == pytest.approx(seconds, rel=0.1)


def test_plan_names_a_download_and_the_source_of_an_estimate_once(study):
    clip = "vit_base_patch32_clip_224.openai"  # Its image and text encoders are two downloads.
    frozen = {"regime": "frozen", "model": clip, "train": {"image_size": 224}}
    study.change(variants={"frozen": frozen}, grid={"regimes": ["base", "frozen"]})
    with contextlib.chdir(study.folder):
        plan = study_plan(study.graph())
    assert plan["to_download"].count(clip) == 1
    assert [stage["basis"] for stage in plan["stages"] if stage["stage"] == "train"] == ["guess"]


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


def test_plan_counts_stylization_and_texture_synthesis_for_probes(study):
    probes = ["suppression", "unseen_styles", "cues"]
    (tasks,) = study.change(probes=probes).graph().probe_images.values()

    def extra_seconds(size):
        """Return the GPU seconds that two probes need beyond a probe that only edits its images."""
        plain, *others = (tasks[probe].cost(Estimator(size)).gpu_seconds for probe in probes)
        return [seconds - plain for seconds in others]

    stylized, synthesised = extra_seconds(224)
    assert synthesised > stylized > 0
    assert extra_seconds(64)[1] == pytest.approx(synthesised)
    assert extra_seconds(448)[1] == pytest.approx(4 * synthesised)


@pytest.mark.parametrize("search", [{"rounds": 4}, {"method": "halving"}])
def test_plan_counts_test_images_before_a_search_has_a_winner(study, search):
    grid = {"regimes": ["base"], "weight_decay": [0, 1e-3, 1e-1]}
    study.change(grid=grid, probes=["cues"], train={"max_epochs": 3})
    with contextlib.chdir(study.folder):
        plain, searching = (study_plan(study.change(search=s).graph()) for s in ({}, search))
    for name in ("stylize", "probe_images"):
        (stage,) = (stage for stage in plain["stages"] if stage["stage"] == name)
        assert stage in searching["stages"]
    assert ["not counted until" in plan_text(plan) for plan in (plain, searching)] == [False, True]
