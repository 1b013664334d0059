"""These tests check the hyperparameter search, repeats with further seeds, and variants."""

import json
import math

import pytest
from support import read_csv

from shapebias.common.errors import UserError
from shapebias.data.sets.table import ImageTable
from shapebias.spec import records
from shapebias.spec.config.validation import validate
from shapebias.study import grid
from shapebias.study.search import widening


def run_search(score, regime="base", rounds=20, loss=lambda setting: 1, **axes):
    """Run the search with a made-up score function, and return its decisions and run records.

    A score of None stands for a run that diverges.
    """
    settings = list(grid.settings(validate({"grid": axes}).rows[regime]))
    free, tried, decisions = widening.free_axes(settings), {}, []
    while settings:
        for setting in settings:
            assert setting not in tried
            value = score(setting)
            state = records.DIVERGED if value is None else records.FINISHED
            scores = {"val_top1": value, "val_loss": loss(setting), "classes": range(10)}
            tried[setting] = {"state": state, **scores}
        decisions.append(widening.decide(tried, free, len(decisions) >= rounds))
        settings = [step.setting for step in decisions[-1].steps]
        assert len(settings) <= widening.most_steps(free)
    return decisions, tried


def peak(**best):
    """Return a score function that is highest at these hyperparameter values."""
    return lambda s: -sum(math.log10(getattr(s, axis) / at) ** 2 for axis, at in best.items())


FIXED = {"weight_decay": [1e-4], "gamma": [0.5]}


def test_learning_rates_rise_tenfold_and_then_the_search_tries_between_the_best():
    score = peak(classifier_rate=3e-3, backbone_rate=1e-4)
    decisions, tried = run_search(score, learning_rates=[[1e-6, 1e-6], [1e-5, 1e-5]], **FIXED)
    first = [(s.setting.classifier_rate, s.setting.backbone_rate) for s in decisions[0].steps]
    assert first == [(1e-4, 1e-5), (1e-5, 1e-4), (1e-4, 1e-4)]
    assert "classifier_rate, 1e-05, is the highest" in decisions[0].steps[0].reason
    winner = decisions[-1].winner
    assert (winner.classifier_rate, winner.backbone_rate) == (3.2e-3, 1e-4)
    assert decisions[-1].stop == "nothing moves"
    assert {(s.weight_decay, s.gamma) for s in tried} == {(1e-4, 0.5)}


def test_the_papers_grid_varies_one_axis_at_a_time_around_its_winner():
    score = peak(classifier_rate=1e-3, backbone_rate=1e-4, weight_decay=1e-7, dann_lambda=0.1)
    decisions, tried = run_search(score, "dann")
    assert (decisions[-1].winner.weight_decay, decisions[-1].winner.dann_lambda) == (1e-7, 0.1)
    assert len(decisions[0].steps) == 4
    assert len(tried) < 54 + 16


def test_the_search_stops_at_its_bounds_and_after_its_last_round():
    axes = {"learning_rates": [[1e-3, 1e-4]], "weight_decay": [1e-4, 1e-3]}
    decisions, tried = run_search(lambda s: s.weight_decay, **axes)
    assert max(s.weight_decay for s in tried) == 0.1
    assert "reached the search's bound" in decisions[-1].stop
    decisions, tried = run_search(lambda s: s.weight_decay, rounds=1, **axes)
    assert max(s.weight_decay for s in tried) == 0.01
    assert decisions[-1].stop.startswith("search.rounds is spent")
    assert len(run_search(lambda s: -s.weight_decay, **axes | {"weight_decay": [0, 1e-3]})[0]) == 1


def test_learning_rates_are_lowered_if_every_run_diverges():
    def score(setting):
        return None if setting.backbone_rate > 1e-3 else setting.backbone_rate

    decisions, _ = run_search(score, learning_rates=[[0.1, 0.1], [1, 1]], **FIXED)
    assert decisions[-1].winner.backbone_rate == 1e-3


def test_the_search_follows_the_loss_while_every_run_is_at_chance():
    def loss(setting):
        return max(1, 2.4 - 300 * (setting.classifier_rate + setting.backbone_rate))

    def score(setting):
        return 50 if loss(setting) < 2 else 8 + (setting.backbone_rate <= 1e-6)

    rates = [[1e-6, 1e-6], [1e-5, 1e-5]]
    decisions, tried = run_search(score, rounds=4, loss=loss, learning_rates=rates, **FIXED)
    assert decisions[0].winner.backbone_rate == 1e-6
    assert "no run has learnt" in decisions[0].steps[0].reason
    assert tried[decisions[-1].winner]["val_top1"] == 50
    decisions, _ = run_search(lambda s: 30 + score(s), loss=loss, learning_rates=rates, **FIXED)
    # A run with a high loss but a good accuracy does not count as being at chance.
    assert decisions[0].steps[0].reason.endswith("is the lowest tried")


def test_a_tie_goes_to_the_lower_validation_loss():
    runs = {
        n: {"state": "finished", "val_top1": 90, "val_loss": x} for n, x in (("a", 2), ("b", 1))
    }
    assert records.ranked(runs, str) == ["b", "a"]


@pytest.fixture
def searching(study):
    """Return a study whose search always has a second round.

    The grid has two weight decays, so the winner always has the highest or the lowest.
    """
    axes = {"regimes": ["base"], "weight_decay": [1e-4, 1e-3], "seeds": [0, 1]}
    return study.change(grid=axes, search={"rounds": 1}, train={"max_epochs": 1})


def test_changing_the_test_labels_changes_no_selection(new_study, searching, monkeypatch):
    def outcome(study):
        (jobs,) = study.work().cell_jobs
        predictions = read_csv(study.folder / jobs.selections[0].folder / records.PREDICTIONS)
        models = [(study.folder / run.folder / records.MODEL).read_bytes() for run in jobs.runs]
        return [one.decision for one in jobs.rounds], models, predictions

    original, images_in = outcome(searching), ImageTable.split

    def swapped(table, split):
        other = {"cat": "dog", "dog": "cat"} if split == "test" else {}
        return [p._replace(label=other.get(p.label, p.label)) for p in images_in(table, split)]

    monkeypatch.setattr(ImageTable, "split", swapped)
    changed = outcome(new_study("changed").change(**searching.config))
    assert changed[:2] == original[:2]
    assert changed[2].predicted.equals(original[2].predicted)
    assert (changed[2].label != original[2].label).all()


@pytest.mark.parametrize(
    ("variants", "message"),
    [
        ({"summary": {"regime": "base"}}, "variants.summary .* rename it"),
        ({"x": {"regime": "mixd"}}, "Did you mean 'mixed'"),
        ({"x": {"regime": "base", "train": {"framing": "crop"}}}, "A variant can set: image_size"),
        ({"x": {"regime": "online", "styles": {"alpha": 0.3}}}, "set train.online_alpha"),
        ({"x": {"regime": "mixed", "train": {"dann_ramp": True}}}, "train.dann_ramp, which mixed"),
        ({"x": {"regime": "base", "styles": {"alpha": 2}}}, "alpha.* equal to 1"),
    ],
)
def test_an_invalid_variant_is_refused(variants, message):
    with pytest.raises(UserError, match=message):
        validate({"variants": variants})


def test_keys_that_do_nothing_in_a_regime_rename_none_of_its_runs(study):
    before = [run.output for run in study.graph().all_runs]
    keys = {"dann_ramp": True, "equal_updates": True, "online_share": 0.3, "plateau_epochs": 2}
    base, dann = (run.output for run in study.change(train=keys).graph().all_runs)
    assert (base == before[0], dann == before[1]) == (True, False)


def test_equal_updates_and_one_validation_domain(study):
    study.change(train={"equal_updates": True, "validate_on": "stylized"})
    study.work(lambda graph: graph.all_runs)
    assert [json.loads(path.read_text())["updates"] for path in study.runs()] == [6, 6]
    for path in study.runs():
        assert "val_base_top1" not in (history := read_csv(path.with_name("history.csv")))
        assert history.val_top1.equals(history.val_stylized_top1)
