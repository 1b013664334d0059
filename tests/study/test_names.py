"""These tests check which changes to a study give its runs new folder names."""

from support import ROOT

from shapebias.spec.config.validation import read_study_file, validate
from shapebias.spec.records import spec_of
from shapebias.study.graph import Graph
from shapebias.study.grid import Cell
from shapebias.study.inputs.identify import identify


def test_folder_names_are_pinned(tmp_path, monkeypatch):
    """Run folders must keep their names, or every user's finished runs would be trained again."""
    monkeypatch.chdir(tmp_path)
    graph = Graph(identify(validate(read_study_file(ROOT / "config/paper.yaml"))))
    base = graph.jobs_of(Cell("dvc", "resnet34", "base")).runs[0]
    dann = graph.jobs_of(Cell("food101", "squeezenet1_1", "dann")).runs[-1]
    assert base.spec.folder == "lr0.001-0.001_wd0.001_gamma0.2_ec876b75e4/seed0"
    assert dann.spec.folder == "lr0.0001-0.0001_wd1e-05_gamma0.5_lambda1e-05_5a414c2dc2/seed0"


def test_how_a_number_is_spelt_changes_no_name(study):
    names = [
        [run.output for run in study.change(grid={"weight_decay": [value]}).graph().all_runs]
        for value in ("1e-4", 0.0001, "1.0E-04")
    ]
    assert names[0] == names[1] == names[2]


def test_heads_and_given_models_keep_their_names_and_their_old_records(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("shapebias.study.inputs.identify.check_weights", lambda *_: None)
    grid = {"datasets": ["dvc"], "models": ["resnet34"], "regimes": ["frozen"]}
    config = validate({"grid": grid, "given": {"theirs": {"model": "resnet18"}}})
    head, given = (run.spec for run in Graph(identify(config)).all_runs)
    assert head.folder == "linear_head_7c045d4639/seed0"
    assert given.folder == "untrained_8140e0d9ad/seed0"
    for spec in (head, given):
        assert "setting" not in spec.model_dump()
        stored = spec.model_dump() | spec.hashed_with | {"optimizer": "adam"}
        assert spec_of({"spec": stored}).model_dump() == spec.model_dump()
