"""These tests check that damaged files are remade or reported, and that pruning keeps results."""

import contextlib
import shutil

import pytest
from damaging import KINDS, every_damage, named_by_verify
from support import JobFailed

import shapebias
from shapebias.common.errors import UserError
from shapebias.report.results import Results
from shapebias.study.storage import pruning


def frames(study):
    """Finish the study, and return its main result tables as CSV text."""
    graph = study.work(lambda graph: [*graph.goals, *cached_tasks(graph)])
    with contextlib.chdir(study.folder):
        found = Results(graph)
        return {name: found.frame(name).to_csv() for name in ("summary", "probes", "per_class")}


def cached_tasks(graph):
    probes = graph.probe_images["pets"].values()
    return [*graph.downloads, *graph.packs.values(), graph.bank, *graph.all_stylized, *probes]


@pytest.fixture
def searched(study):
    grid = {"regimes": ["base"], "weight_decay": [0, 0.1], "seeds": [0, 1]}
    return study.change(grid=grid, train={"max_epochs": 1})


def test_each_damaged_file_is_reported_and_then_remade_or_refused(searched, cli):
    study = searched.change(probes=["suppression"])
    original = frames(study)
    assert named_by_verify(study, cli) == []
    for name, intact in every_damage(study, KINDS):
        path = study.folder / name
        assert name in named_by_verify(study, cli)
        if path.name == "model.safetensors":
            with pytest.raises(UserError, match=name):
                shapebias.load(path.parent)
        if path.name == "run.json" and path.exists():
            with pytest.raises(UserError, match=name):
                frames(study)
            continue
        assert frames(study) == original, name
        if path.name not in ("model.safetensors", "history.csv"):
            assert path.read_bytes() == intact, name
    assert all(
        log.read_text().count("Epoch 1 ") == 1 for log in study.folder.glob("logs/train/**/*.log")
    )


def test_a_damaged_model_makes_no_predictions(study):
    study.change(grid={"regimes": ["base"]}).work()
    model = study.runs()[0].with_name("model.safetensors")
    model.write_bytes(model.read_bytes()[:-4000] + bytes(4000))
    shutil.rmtree(study.folder / "results/selected")
    with pytest.raises(JobFailed, match=r"model\.safetensors is damaged"):
        study.work()


def test_prune_previews_first_and_deletes_only_the_weights_of_losing_runs(searched, cli):
    def models():
        return sorted(searched.folder.glob("results/runs/**/model.safetensors"))

    graph = searched.publish()
    before, every = searched.table("tables/summary.csv"), models()
    assert "Nothing was deleted" in (shown := cli("prune", cwd=searched.folder).stdout)
    assert models() == every
    cli("prune", "--yes", cwd=searched.folder)
    (lost,) = set(every) - set(models())
    assert str(lost.parent.relative_to(searched.folder)) in shown
    assert named_by_verify(searched, cli) == []
    searched.publish()
    assert searched.table("tables/summary.csv").equals(before)
    with pytest.raises(UserError, match="was pruned"):
        shapebias.load(lost.parent)

    (loser,) = (run for run in graph.all_runs if searched.folder / run.folder == lost.parent)
    with contextlib.chdir(searched.folder):
        assert pruning.pruned_winners(searched.graph()) == []
        searched.change(grid={"weight_decay": [loser.spec.setting.weight_decay]})
        assert [run.output for run in pruning.pruned_winners(searched.graph())] == [loser.output]
        assert not pruning.settle_pruned(searched.graph()).all_runs[0].is_done()
        pruning.settle_pruned(searched.change(grid={"weight_decay": [0, 0.1]}).graph())
        assert loser.is_done(), "the run should stay finished, as the grid was restored in time"
