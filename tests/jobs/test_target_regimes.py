"""These tests run the regimes `frozen`, `adapt` and `color_jitter`, and DANN on target images."""

import contextlib
import shutil

import pytest
import torch
from stored import text_of
from support import JobFailed, StudyFolder, picture, read_csv, save

import shapebias
from shapebias.common.errors import Interrupted, UserError
from shapebias.jobs.inputs import open_target
from shapebias.models.classifier import Classifier
from shapebias.spec import records
from shapebias.study.inputs.trained_on import seen_by
from shapebias.training.stopping import StopRequest

ON_TARGET = {"regime": "dann", "train": {"dann_domain": "unlabelled"}}
ALIGN = """
import shapebias

class Align(shapebias.Regime):
    def batch_loss(self, batch, logits, features):
        is_target = batch.domains == 1
        gap = (features[is_target].mean(0) - features[~is_target].mean(0)).square().mean()
        with_label = (batch.labels[is_target] >= 0).float().mean()
        return gap, {"target_share": is_target.float().mean(), "with_label": with_label}
"""


@pytest.fixture(scope="module")
def adapted_once(tiny_config, inputs, checked, made_once):
    def run(folder):
        shutil.copytree(checked, folder / ".shapebias")
        for name in ("new", "field"):
            for tint, label in enumerate(("cat", "dog")):
                for n in range(4):
                    save(folder / f"{name}/{label}/{n}.png", picture((name, label, n), tint=tint))
        (folder / "align.py").write_text(ALIGN)
        pets = {"unlabelled": "new", "extra_tests": {"field": "field"}}
        StudyFolder(folder, tiny_config).change(
            datasets={"pets": pets | {"augmentation": {"right_angle_turns": True}}},
            models={"resnet18": {"weights": str(inputs / "resnet18.pth")}},
            grid={"regimes": ["base", "frozen", "color_jitter", "adapt", "own"]},
            regimes={"own": {"class": "align.py:Align", "targets": ["unlabelled"]}},
            variants={
                "on_target": ON_TARGET,
                "large": {"regime": "frozen", "model": "resnet18", "train": {"image_size": 64}},
            },
            train={"teacher": "squeezenet1_1"},
            styles={"test": False},
        ).publish()

    return StudyFolder.at(made_once("adapted", run))


@pytest.fixture
def adapted(adapted_once, tmp_path):
    return adapted_once.copied_to(tmp_path / "copy")


def runs_of(*regimes):
    return lambda graph: [run for run in graph.all_runs if run.cell.regime in regimes]


def weights(study, *regimes):
    runs = runs_of(*regimes)(study.work(runs_of(*regimes)))
    return [(study.folder / run.folder / records.MODEL).read_bytes() for run in runs]


def test_no_label_of_a_target_image_reaches_training(adapted):
    expected = weights(adapted, "adapt", "on_target", "own")
    for file in (adapted.folder / "new").glob("*/[01].png"):
        file.rename(
            adapted.folder
            / "new"
            / {"cat": "dog", "dog": "cat"}[file.parent.name]
            / f"x{file.name}"
        )
    for name in ("results", "cache/embed"):
        shutil.rmtree(adapted.folder / name)
    assert weights(adapted, "adapt", "on_target", "own") == expected
    with contextlib.chdir(adapted.folder):
        (run,) = runs_of("adapt")(adapted.graph())
        samples, _ = open_target(run, "unlabelled")
    assert not any(word in repr(samples) for word in ("'cat", "'dog", ".png"))
    save(adapted.folder / "new/one more.png")
    assert not set(weights(adapted, "adapt", "on_target", "own")) & set(expected)


@pytest.mark.parametrize("regime", ["adapt", "on_target", "color_jitter", "frozen"])
def test_a_run_resumes_to_the_same_weights(adapted, regime, monkeypatch):
    expected, calls = weights(adapted, regime), iter(range(99))

    def check(_):
        if next(calls) == 5:
            raise Interrupted("time limit")

    shutil.rmtree(adapted.folder / "results/runs")
    if regime != "frozen":  # A linear head has no checkpoint, and is simply fitted again.
        monkeypatch.setattr(StopRequest, "check", check)
        with pytest.raises(JobFailed, match="time limit"):
            adapted.work(runs_of(regime))
        assert list(adapted.folder.glob("results/runs/**/checkpoint.pt"))
    assert weights(adapted, regime) == expected


def shares(study, run):
    history = read_csv(study.folder / run.folder / records.HISTORY).astype(float)
    return history.target_share[0], history.with_label[0]


def test_a_users_regime_gets_the_target_images_that_it_asks_for(adapted):
    (run,) = runs_of("own")(adapted.graph())
    assert shares(adapted, run) == (0.5, 0)
    assert "8 unlabelled target images" in text_of(adapted.folder / "results/report.html", "answer")
    with contextlib.chdir(adapted.folder):
        assert (
            seen_by(run.folder).digests
            == seen_by(runs_of("adapt")(adapted.graph())[0].folder).digests
        )
    adapted.change(regimes={"own": {"targets": ["labelled"]}})
    with pytest.raises(UserError, match=r"datasets\.pets\.labelled"):
        adapted.graph()
    adapted.change(datasets={"pets": {"labelled": {"field": 4}}})
    graph = adapted.work(lambda graph: [t for t in graph.goals if t.cell.regime == "own"])
    (jobs,) = (jobs for jobs in graph.cell_jobs if jobs.cell.regime == "own")
    assert jobs.runs[0].spec.unlabelled is None
    assert shares(adapted, jobs.runs[0]) == (0.5, 1)
    tested = read_csv(adapted.folder / jobs.selections[0].folder / records.EXTRA_TESTS).path
    trained = graph.study.targets["pets"]["labelled"].files["extra_field"]
    assert (len(trained), len({*tested, *trained}), len(tested)) == (4, 8, 4)


def test_a_linear_head_has_no_hyperparameters(adapted):
    runs = adapted.table("tables/runs.csv").set_index("regime")
    assert list(runs.classifier_rate[["base", "frozen"]]) == ["0.001", ""]


def test_further_seeds_and_settings_of_frozen_run_no_backbone(adapted, monkeypatch):
    before = adapted.jobs_done()
    weighted = {"regime": "frozen", "train": {"class_weights": True}}
    adapted.change(
        grid={"seeds": [0, 1], "weight_decay": [1e-4, 0.1]}, variants={"weighted": weighted}
    )
    monkeypatch.delattr(Classifier, "forward")
    adapted.work(lambda graph: [task for task in graph.goals if task.cell.regime == "frozen"])
    assert adapted.jobs_done() == before
    adapted.work(runs_of("weighted"))
    assert [log.parts[1] for log in adapted.jobs_done() - before] == ["train"]


def test_the_teacher_runs_in_no_training_job(adapted, monkeypatch):
    sizes, forward = set(), Classifier.forward
    monkeypatch.setattr(Classifier, "forward", lambda m, x: sizes.add(x.shape[-1]) or forward(m, x))
    weights(adapted.change(grid={"seeds": [1]}), "adapt")
    assert sizes == {32}


@pytest.mark.parametrize("regime", ["frozen", "large"])
def test_a_frozen_run_is_an_ordinary_model_with_the_fitted_head(adapted, regime, cli, inputs):
    (run,) = runs_of(regime)(adapted.graph())
    cli("export", run.folder, "exported", cwd=adapted.folder)
    model, manifest = (
        shapebias.load(adapted.folder / "exported"),
        adapted.table("data/pets/manifest.csv"),
    )
    val = manifest[manifest.split == "val"]
    images = torch.stack([model.read(inputs / "photos" / path) for path in val.path])
    loss = torch.nn.functional.cross_entropy(
        model(images), torch.tensor(list(val.label == "dog")).long()
    )
    assert loss.item() == pytest.approx(run.record()["val_loss"], abs=0.01)
    assert run.record()["val_top1"] == 100


def test_the_report_compares_across_models_and_says_what_was_used(adapted):
    comparisons = adapted.table("tables/comparisons.csv").query("regime == 'large'")
    assert list(comparisons.model + comparisons.against + comparisons.state)[:1] == [
        "resnet18basefinal"
    ]
    page = adapted.folder / "results/report.html"
    assert "large resnet18 " in text_of(page, "answer")
    size = adapted.table("tables/summary.csv").set_index("regime").megabytes.astype(float)
    assert (round(size["large"]), round(size["base"])) == (45, 3)
    methods = text_of(page, "methods")
    for words in (
        "set aside 8 unlabelled target images",
        "The teacher was squeezenet1_1",
        "right-angle",
    ):
        assert words in methods
    (run,) = runs_of("on_target")(adapted.graph())
    assert "domain_accuracy" in read_csv(adapted.folder / run.folder / records.HISTORY)
    assert not list(adapted.folder.glob("cache/style_bank"))
    with contextlib.chdir(adapted.folder):
        assert (
            len(seen_by(run.folder).digests)
            == (adapted.table("data/pets/manifest.csv").split != "test").sum() + 8
        )
