"""These tests check `given` models, which a study evaluates without training them."""

import contextlib
import re

import pandas as pd
import pytest
import torch
import torchvision
import yaml
from support import JobFailed, make_photos

from shapebias.common.errors import UserError
from shapebias.spec.config.validation import validate
from shapebias.spec.frozen import architectures_under_test
from shapebias.study.inputs.weights import identify_given
from shapebias.study.tasks import walk


def test_a_trained_run_scores_the_same_as_a_given_model(finished, monkeypatch):
    run = finished.table("tables/summary.csv").run[0]
    finished.change(given={"mine": {"model": run}}, grid={"regimes": ["base"]})
    graph = finished.change(probes=["suppression", "separability"]).graph()
    monkeypatch.chdir(finished.folder)
    todo = {task.rule for task, done in walk(graph.goals) if not done}
    assert todo == {"score_given", "predict", "probe_images", "probe"}
    finished.publish()
    summary = pd.read_csv("results/tables/summary.csv", index_col="regime")
    scores = summary[["base_accuracy", "stylized_accuracy", "cropped_accuracy"]]
    assert list(scores.loc["mine"]) == list(scores.loc["base"])
    assert summary.updates["mine"] == 0
    assert set(pd.read_csv("results/tables/comparisons.csv").difference) == {0}
    assert "Trained elsewhere: mine" in (finished.folder / "results/report.html").read_text()


def test_a_given_models_classes_are_checked_before_any_job(study):
    net = torchvision.models.squeezenet1_1(num_classes=3)
    torch.save(net.state_dict(), study.folder / "mine.pth")
    study.change(given={"mine": {"model": "mine.pth", "architecture": "squeezenet1_1"}})
    with pytest.raises(UserError, match=r"given\.mine: .* 3 outputs, .* 2 classes"):
        study.graph()


def test_a_given_folders_name_does_not_choose_the_judge(study):
    folder = study.folder / "from_efficientnet_b0"
    folder.mkdir()
    (folder / "config.json").write_text('{"architecture": "resnet34"}')
    config = validate({"given": {"mine": {"model": str(folder)}}})
    with contextlib.chdir(study.folder):
        given = {"mine": identify_given("mine", config.given["mine"])}
    assert architectures_under_test(config, [], given) == ["resnet34"]


FUNCTION = """
import pathlib
def load():
    first, second = map(int, pathlib.Path("weights.txt").read_text().split())
    def model(images):
        colours = images.mean(dim=(2, 3))
        return (20 * (colours[:, second] - colours[:, first])).sigmoid()
    return model
"""


def test_a_function_is_checked_on_validation_images_and_renamed_when_its_weights_change(study):
    make_photos(study.folder / "photos", count=30)
    (study.folder / "model.py").write_text(FUNCTION)
    (study.folder / "weights.txt").write_text("1 0")
    study.change(datasets={"pets": {"path": "photos"}}, grid={"regimes": ["base"]})
    study.change(given={"mine": {"model": "model.py:load", "size": 32}}, styles={"test": False})
    with pytest.raises(JobFailed, match="'cat' for 'dog'") as failure:
        study.work(lambda graph: graph.cell_jobs[1].goals())
    study.change(given={"mine": yaml.safe_load(re.search("`(.*)`", str(failure.value))[1])})
    (task,) = study.work(lambda graph: graph.cell_jobs[1].goals()).cell_jobs[1].selections
    rows = pd.read_csv(study.folder / task.folder / "predictions.csv")
    assert list(rows.predicted) == list(rows.label)
    (study.folder / "weights.txt").write_text("0 1")
    assert study.graph().all_runs[-1].folder != task.runs[0].folder
