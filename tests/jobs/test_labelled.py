"""Studies with labelled target images: what may reach a model, and what is said about it."""

import contextlib
import io
import json
import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest
import timm
import torch
from stored import text_of
from support import JobFailed, StudyFolder, picture, read_csv, save

import shapebias
from shapebias.common.errors import Interrupted, UserError
from shapebias.jobs.stages.train import subsets, train
from shapebias.models.classifier import Classifier
from shapebias.models.familiarity import Familiarity
from shapebias.models.given.sources import open_given
from shapebias.spec import records
from shapebias.spec.config.given import Given
from shapebias.study.graph import Graph
from shapebias.study.inputs import identify
from shapebias.study.repeats import repeat_notes
from shapebias.training.stopping import StopRequest

OTHER = {"cat": "dog", "dog": "cat"}
BOTH = ["vit", "squeezenet1_1"]


@pytest.fixture(scope="module", autouse=True)
def no_trial_of_weights():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(identify, "check_weights", lambda *_: None)
        patch.setattr("shapebias.study.grid.TEACHER_SIZE", 32)
        yield


@pytest.fixture(scope="module")
def labelled_once(tiny_config, made_once, no_trial_of_weights):
    def run(folder):
        # At the new site the classes have swapped their tints, which only labels can show.
        for tint, label in enumerate(("dog", "cat")):
            for n in range(14):
                save(
                    folder / f"field/{label}/{label[0] * n}_.png", picture((label, n, 1), tint=tint)
                )
        torch.manual_seed(0)
        torch.save(timm.create_model("test_vit.r160_in1k").state_dict(), folder / "vit.pth")
        pets = {
            "extra_tests": {"field": "field"},
            "unlabelled": ["field"],
            "labelled": {"field": 6},
        }
        StudyFolder(folder, tiny_config).change(
            datasets={"pets": pets},
            models={"vit": {"architecture": "test_vit.r160_in1k", "weights": "vit.pth"}},
            grid={"regimes": ["base", "adapt"]},
            variants={"head": {"regime": "frozen_adapt", "model": BOTH}},
            train={"teacher": BOTH},
            styles={"test": False},
        ).publish()

    return StudyFolder.at(made_once("labelled", run))


@pytest.fixture
def study(labelled_once, tmp_path):
    return labelled_once.copied_to(tmp_path / "copy")


def adapting(graph):
    return [run for run in graph.all_runs if run.cell.regime != "base"]


def trained(study):
    """Return the name, the weights and the scores for selection of each run that adapts."""
    runs = adapting(study.work(adapting))
    files = (records.MODEL, records.HISTORY)
    return [(r.folder, *((study.folder / r.folder / f).read_bytes() for f in files)) for r in runs]


def paths_with(study, *roles):
    rows = study.table("data/pets/images.csv").query("set == 'field'")
    return list(rows[rows.role.isin(roles)].path)


def relabel(study, paths):
    for file in (study.folder / "field" / path for path in paths):
        file.rename(file.parents[1] / OTHER[file.parent.name] / f"moved {file.name}")


def test_only_the_drawn_labels_reach_training_and_selection(study):
    expected, drawn = trained(study), paths_with(study, "labelled")
    scored = study.table("predictions/pets/vit+squeezenet1_1/head/seed0.csv")
    assert sorted(scored.query("test_set == 'field'").path) == sorted(paths_with(study, "test"))
    assert [len(paths_with(study, role)) for role in ("labelled", "unlabelled", "test")] == [
        6,
        8,
        14,
    ]
    relabel(study, paths_with(study, "unlabelled", "test"))
    for name in ("results/runs", "cache/embed"):
        shutil.rmtree(study.folder / name)
    assert trained(study) == expected
    relabel(study, drawn[:1])
    for (folder, weights, _), before in zip(trained(study), expected, strict=True):
        assert (folder != before[0], weights != before[1]) == (True, True)


def test_a_row_without_labels_is_the_run_of_a_study_without_them(study):
    blind = {"regime": "adapt", "train": {"use_labelled": False}}
    run = study.change(variants={"blind": blind}).graph().all_runs[-1]
    with contextlib.chdir(study.folder):
        target = [e.sample.label for e in subsets(run)[0].examples if e.domain != "base"]
    assert target == [""] * 14
    without = adapting(study.change(datasets={"pets": {"labelled": None}}).graph())[0]
    assert without.spec.folder == run.spec.folder


def test_adapt_resumes_to_the_same_weights(study, monkeypatch):
    expected, calls = trained(study), iter(range(99))

    def check(_):
        if next(calls) == 5:
            raise Interrupted("time limit")

    shutil.rmtree(study.folder / "results/runs")
    monkeypatch.setattr(StopRequest, "check", check)
    with pytest.raises(JobFailed, match="time limit"):
        study.work(adapting)
    assert list(study.folder.glob("results/runs/**/checkpoint.pt"))
    assert trained(study) == expected


def test_other_seeds_halves_and_numbers_of_labels_run_no_frozen_backbone(study, monkeypatch):
    before = study.jobs_done()
    study.change(seed=1, datasets={"pets": {"labelled": {"field": 9}, "unlabelled": None}})
    monkeypatch.delattr(Classifier, "forward")
    monkeypatch.delattr(timm.models.VisionTransformer, "forward_features")
    study.work(lambda graph: [task for task in graph.goals if task.cell.regime == "head"])
    rules = sorted(log.parts[1] for log in study.jobs_done() - before)
    assert rules == ["predict", "train"]


def test_two_backbones_predict_alike_from_features_pixels_and_the_cards_code(
    study, cli, monkeypatch
):
    run = adapting(study.graph())[-1]
    cli("export", run.folder, "exported", "--onnx", cwd=study.folder)
    rows = study.table("predictions/pets/vit+squeezenet1_1/head/seed0.csv")
    rows = rows[rows.test_set == "field"]
    files, wanted = [study.folder / "field" / p for p in rows.path], rows.confidence.astype(float)
    monkeypatch.chdir(study.folder / "exported")
    assert (
        json.loads((study.folder / "exported/config.json").read_text())["shapebias"]["format"] == 3
    )
    (code,) = re.findall(
        r"```python(.*)```", (study.folder / "exported/README.md").read_text(), re.S
    )
    exec(code, card := {})
    labels, confidences = zip(*map(card["classify"], files), strict=True)
    assert (list(labels), confidences) == (list(rows.predicted), pytest.approx(wanted, abs=0.02))
    onnx = open_given(Given(model=str(study.folder / "exported/model.onnx")), torch.device("cpu"))
    assert (
        onnx.preprocessing.framing
        == shapebias.load(study.folder / "exported").preprocessing.framing
    )
    printed = subprocess.check_output([sys.executable, "predict.py", *files], text=True)
    found = pd.read_csv(io.StringIO(printed))
    assert list(found.confidence) == pytest.approx(list(wanted), abs=1e-3)
    for folder in (study.folder / run.folder, study.folder / "exported"):
        model = shapebias.load(folder)
        found = model(torch.stack(list(map(model.read, files)))).softmax(dim=1).amax(dim=1)
        assert found.tolist() == pytest.approx(list(wanted), abs=1e-3)
        assert cli("predict", folder, files[0]).stdout.split(",")[-3] == rows.predicted.iloc[0]


def test_a_run_whose_familiarity_lacks_its_target_images_gets_them(study, cli):
    folder = study.folder / adapting(study.graph())[0].folder
    whole = Familiarity.read(folder)
    assert len(whole.sites) == 1
    whole._replace(sites=()).write(folder)  # As release 0.3.0 stored it.
    cli("predict", folder, study.folder / "field/cat")
    torch.testing.assert_close(Familiarity.read(folder), whole)


def test_a_backbone_from_the_hub_adapts_and_exports(study, cli, tmp_path):
    """This test downloads ResNet-18."""
    study.change(
        models={"hub": {"architecture": "hf-hub:timm/resnet18.a1_in1k"}},
        variants={"head": {"model": ["hub", "vit"]}},
    )
    graph = study.work(lambda g: [j.selections[0] for j in g.cell_jobs if j.cell.regime == "head"])
    (jobs,) = (jobs for jobs in graph.cell_jobs if jobs.cell.regime == "head")
    stored = read_csv(study.folder / jobs.selections[0].folder / records.EXTRA_TESTS)
    cli("export", study.folder / jobs.runs[0].folder, tmp_path / "exported")
    model = shapebias.load(tmp_path / "exported")
    logits = model(torch.stack([model.read(study.folder / "field" / path) for path in stored.path]))
    assert [model.classes[n] for n in logits.argmax(dim=1)] == list(stored.predicted)


def test_the_report_says_what_labels_would_buy(study):
    curve = study.table("tables/label_curve.csv")
    assert list(curve) == ["dataset", "test_set", "labels", "accuracy", "low", "high"]
    assert list(curve.test_set + " " + curve.labels) == ["field 0", "field 10"]
    assert float(curve.high[0]) < float(curve.accuracy[1])
    answer = text_of(study.folder / "results/report.html", "answer")
    assert "What labels would buy" in answer
    assert "labelled: {field: 10}" in answer
    assert "not a test score" not in answer
    methods = (study.folder / "results/methods.md").read_text()
    assert methods.count("6 labelled and 8 unlabelled") == 3  # data, adapt and head


def test_the_experiment_on_causes_scores_the_tables_own_images(study):
    causes, summary = (study.table(f"tables/{name}.csv") for name in ("causes", "summary"))
    base = summary.set_index("regime").loc["base"]
    assert {*causes.regime, *causes.test_set} == {"base", "field"}
    assert {"scale", "colour", "sharpness"} < set(causes.cause)
    drop = float(base.base_accuracy) - float(base.field_accuracy)
    assert float(causes["drop"][0]) == pytest.approx(drop, abs=0.1)
    assert "Undoing it wins back" in text_of(study.folder / "results/report.html", "answer")


def test_labels_with_no_test_set_give_a_cross_validated_accuracy(study):
    pets = {"extra_tests": None, "unlabelled": None, "labelled": "field"}
    study.change(datasets={"pets": pets}, grid={"regimes": ["base"]})
    del study.config["datasets"]["pets"]["extra_tests"]
    study.publish()
    assert re.search(
        r"cross-validated [^%]+% \([\d.]+ to [\d.]+\)\D+ 28 labelled\D+not a test",
        text_of(study.folder / "results/report.html", "answer"),
    )


def test_no_relative_of_a_labelled_image_is_scored_and_a_class_may_be_missing(study):
    for n in range(8):
        for frame in "ab":
            save(study.folder / f"clinic/{'cat' if n < 4 else 'dog'}/p{n}-{frame}.png")
    for name in ("p0-c", "p0-d", "p9-a"):
        save(study.folder / f"few/cat/{name}.png")
    pets = {"extra_tests": {"field": "clinic"}, "unlabelled": None, "labelled": "few"}
    study.change(datasets={"pets": pets | {"group_pattern": r"(p\d|^\w+/\d+)", "shared_ids": True}})
    graph = study.work(lambda graph: adapting(graph)[-1:])
    with contextlib.chdir(study.folder):
        scored = {row.path[4:6] for row in graph.packs["pets"].table().scored("extra_field")}
    assert scored == {f"p{n}" for n in range(1, 8)}
    assert list(map(len, graph.study.targets_of("pets")["labelled"].groups)) == [2]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"datasets": {"pets": {"labelled": {"field": 15}}}}, "field has only 14"),
        (
            {"datasets": {"pets": {"labelled": "field", "unlabelled": None}}},
            "labelled: {field: 30}",
        ),
        ({"datasets": {"pets": {"labelled": None, "unlabelled": None}}}, "pets.labelled"),
        ({"variants": {"head": {"regime": "frozen"}}}, "only frozen_adapt can join"),
    ],
)
def test_a_study_that_cannot_work_says_why(study, change, message):
    with pytest.raises(UserError, match=re.escape(message)):
        study.change(**change).graph()


def test_a_study_of_the_old_recipe_is_not_trained_with_the_new_one(study):
    old = Graph(study.graph().study.model_copy(update={"old_recipes": {"adapt": 1}}))
    with contextlib.chdir(study.folder), pytest.raises(UserError, match="new recipe of adapt"):
        train(adapting(old)[0])


def test_a_run_of_the_old_recipe_is_named_and_still_loads(study):
    run = adapting(study.graph())[0]
    old = (study.folder / run.folder.parent).rename(
        study.folder / f"{run.folder.parent}0"
    ) / "seed0"
    record = json.loads((old / records.RUN).read_text())
    for key in ("recipe", "labelled", "more_features", "target_layout"):
        del record["spec"][key]
    (old / records.RUN).write_text(json.dumps(record))
    graph = study.graph()
    with contextlib.chdir(study.folder):
        reason, folder = repeat_notes(graph)
    assert re.search("`adapt` .* recipe", reason)
    assert study.folder / folder.strip() == old
    assert shapebias.load(old).classes == ["cat", "dog"]
