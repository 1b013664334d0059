"""A cross-validated study: what each fold sees, and how the tables pool the folds."""

import contextlib
import shutil

import pandas as pd
import pytest
from sklearn import metrics
from stored import text_of
from support import StudyFolder, make_photos, picture, save

from shapebias.common.errors import UserError
from shapebias.driver.status import study_status
from shapebias.evaluation import statistics
from shapebias.jobs.stages.together import _images_of
from shapebias.jobs.stages.train import subsets
from shapebias.report.results import Results
from shapebias.study.inputs.trained_on import trained_on
from shapebias.study.repeats import repeat_notes

FOLDS = 3


@pytest.fixture(scope="module")
def folded_once(tiny_config, checked, made_once):
    def run(folder):
        shutil.copytree(checked, folder / ".shapebias")
        for label, count in (("cat", 15), ("dog", 9)):
            for n in range(count):
                save(folder / f"field/{label}/{label[0] * n}_.png", picture((label, n, "field")))
        pets = {
            "extra_tests": {"field": "field"},
            "unlabelled": ["field"],
            "labelled": {"field": 4},
        }
        StudyFolder(folder, tiny_config).change(
            folds=FOLDS,
            datasets={"pets": pets},
            grid={"regimes": ["base", "frozen_adapt"]},
            train={"max_epochs": 1},
            styles={"test": False},
        ).publish()

    return StudyFolder.at(made_once("folded", run))


@pytest.fixture
def folded(folded_once, tmp_path, monkeypatch):
    study = folded_once.copied_to(tmp_path / "copy")
    monkeypatch.chdir(study.folder)
    return study


def predictions(regime):
    return pd.read_csv(f"results/predictions/pets/squeezenet1_1/{regime}/seed0.csv")


@pytest.mark.long
def test_each_image_is_scored_once_by_a_model_that_has_not_seen_it(folded):
    graph = folded.graph()
    table = graph.packs["pets"].table()
    hashes = {row.path: row.sha256 for row in table.rows}
    for jobs in graph.cell_jobs:
        rows, (run,) = predictions(jobs.cell.regime), jobs.runs
        assert sorted(rows.path) == sorted(hashes)
        own = rows[rows.fold == jobs.fold]
        assert list(own.groupby(["test_set", "label"]).size()) == [4, 4, 5, 3]
        used = {example.sample.sha256 for images in subsets(run) for example in images.examples}
        others = rows[(rows.fold != jobs.fold) & ((rows.test_set == "base") | bool(run.targets))]
        assert used == trained_on(run.folder).digests == set(map(hashes.get, others.path))
    assert len({str(_images_of(run)) for run in graph.all_runs}) == 2 * FOLDS
    assert sum(log.parts[1] == "embed" for log in folded.jobs_done()) == 2  # One for each set.


@pytest.mark.long
def test_the_tables_pool_the_folds(folded):
    rows = predictions("frozen_adapt").query("test_set == 'field'")
    hits = (rows.label == rows.predicted).to_numpy(float)[None]
    summary = pd.read_csv("results/tables/summary.csv", index_col="regime").loc["frozen_adapt"]
    assert list(summary[["n_test", "field_n_test", "field_n_left_out", "runs_done"]]) == [
        24,
        24,
        0,
        3,
    ]
    expected = statistics.proportion(hits, list(rows.unit), folds=list(rows.fold))
    found = summary[["field_accuracy", "field_low", "field_high"]]
    assert list(found / 100) == pytest.approx(expected[:3])
    assert expected.low < statistics.wilson(expected.value, 24).low
    table = pd.read_csv("results/tables/metrics.csv").query("regime == 'frozen_adapt'")
    auroc = table.query("test_set == 'field' and metric == 'auroc'").value
    assert list(auroc) == pytest.approx([metrics.roc_auc_score(rows.label, rows.p_dog)])
    assert list(folded.table("tables/runs.csv").fold) == ["1", "2", "3"] * 2
    assert "/fold1_" in summary.run
    assert "fold 1" in text_of(folded.folder / "results/report.html", "answer")
    assert "3-fold cross-validation" in (folded.folder / "results/methods.md").read_text()


@pytest.mark.long
def test_a_lost_fold_gives_no_pooled_result_and_is_run_again_alone(folded):
    before = predictions("base")
    shutil.rmtree(folded.graph().all_runs[1].folder)
    graph = folded.graph()
    assert list(Results(graph).frame("summary").state) == ["missing", "final"]
    waiting = [cell for cell in study_status(graph, folded.folder)["cells"] if cell["waiting"]]
    assert [(cell["regime"], cell["fold"]) for cell in waiting] == [("base", 2)]
    assert [task.title for task in graph.goals if not task.is_done()] == [
        f"{rule} pets/squeezenet1_1/base, fold 2" for rule in ("train", "predict")
    ]
    assert not list(repeat_notes(graph))
    shutil.rmtree(".shapebias/images")  # The tables of all folds can be made again.
    folded.work()
    outcome = Results(folded.graph()).outcomes[0]
    assert list(outcome.predictions["base"][0].path) == list(
        before.query("test_set == 'base'").path
    )


def test_each_fold_has_its_own_search_and_a_new_test_set_renames_no_run(study):
    study.change(folds=FOLDS, grid={"regimes": ["base"], "weight_decay": [1e-3, 1e-4]})
    graph = study.change(search={"rounds": 1}).graph()
    with contextlib.chdir(study.folder):
        for jobs in graph.cell_jobs:
            assert [run.spec.split.fold for run in jobs.decisions[0].runs] == [jobs.fold] * 2
            key = graph.cell_target(jobs, "all").rpartition("-")[2].removesuffix(".done")
            assert graph.fold_with(jobs.cell, key).study.fold == jobs.fold
    save(study.folder / "field/cat/new.png")
    later = study.change(datasets={"pets": {"extra_tests": {"field": "field"}}}).graph()
    assert [run.output for run in later.all_runs] == [run.output for run in graph.all_runs]


@pytest.mark.parametrize(
    ("folds", "keys", "cause"),
    [
        (1, {}, "folds"),
        (3, {"split": "official"}, "remove either `folds`"),
        (3, {"path": None, "render": 5}, "set datasets.pets.path"),
        (25, {}, "24 groups.*cannot fill 25 folds"),
        (
            3,
            {"extra_tests": {"few": "few"}, "labelled": {"few": 3}},
            "fold 1, few .* 2 ",
        ),
    ],
)
def test_impossible_folds_stop_the_study(study, folds, keys, cause):
    make_photos(study.folder / "few", ["dog"], 3)
    with pytest.raises(UserError, match=cause):
        study.change(folds=folds, datasets={"pets": keys}).graph()
