"""These tests check which runs successive halving pauses, and that pausing changes no result."""

import contextlib
import json
import shutil

import pytest
from stored import text_of

from shapebias.spec import records
from shapebias.spec.config.sections import Search, Train
from shapebias.spec.specs import Setting
from shapebias.study.search import halving

HALVING = Search(method="halving")


@pytest.mark.parametrize(
    ("settings", "search", "train", "cuts"),
    [
        (18, HALVING, Train(max_epochs=12), [(2, 6), (4, 2)]),
        (18, HALVING, Train(), [(5, 6), (14, 2)]),
        (54, HALVING, Train(), [(2, 18), (5, 6), (14, 2)]),
        (9, HALVING, Train(max_epochs=2), [(1, 1)]),
        (
            8,
            Search(method="halving", factor=2, first_rung=3),
            Train(max_epochs=12),
            [(3, 4), (6, 2)],
        ),
        (2, HALVING, Train(), []),
        (18, HALVING, Train(max_epochs=1), []),
        (18, Search(), Train(), []),
    ],
)
def test_the_rungs(settings, search, train, cuts):
    assert halving.cuts(settings, search, train) == cuts


def test_halving_18_settings_of_12_or_more_epochs_costs_at_most_a_third_of_the_grid():
    for epochs in range(12, 101):
        (first, six), (second, two) = halving.cuts(18, HALVING, Train(max_epochs=epochs))
        assert 18 * first + six * (second - first) + two * (epochs - second) <= 6 * epochs


def test_the_best_go_on_and_no_run_that_diverged_does():
    def going_on(*histories, score="val_top1"):
        run = dict.fromkeys(("updates", "seconds", "device", "classes", "versions"), 1)
        tried = {
            Setting(
                classifier_rate=1, backbone_rate=1, weight_decay=n, gamma=1, dann_lambda=None
            ): records.at_rung(
                2,
                [{"epoch": 1, "val_top1": 0, score: top1, "val_loss": loss} for top1, loss in rows],
                run,
            )
            for n, rows in enumerate(histories)
        }
        return [r.setting.weight_decay for r in halving.rule(tried, halving.Cut(2, 2)) if r.goes_on]

    nan = [(99, 1), (99, float("nan"))]
    late = [(50, 1), (50, 1), (100, 0)]  # The third epoch comes after the rung, so it is ignored.
    assert going_on(late, [(80, 1), (10, 1)], nan, [(10, 1), (80, 0.5)]) == [3, 1]
    assert going_on(nan, late, nan) == [1]
    lucky = [(90, 2)], [(70, 0.6)], [(80, 0.7)]
    assert going_on(*lucky) == [1, 2]
    assert going_on(*lucky, score="val_balanced") == [0, 2]


def test_the_best_run_at_the_latest_rung_resumes_if_all_survivors_diverge():
    def next_after(*runs):
        tried, paused_at = {}, {}
        for n, (state, rung, loss) in enumerate(runs):
            setting = Setting(
                classifier_rate=1, backbone_rate=1, weight_decay=n, gamma=1, dann_lambda=None
            )
            tried[setting] = {"state": state, "val_loss": loss, "val_top1": 50}
            paused_at[setting] = rung
        return (setting := halving.runner_up(tried, paused_at)) and setting.weight_decay

    diverged, early = (records.DIVERGED, None, None), (records.PAUSED, 2, 0.1)
    assert next_after(diverged, early, (records.PAUSED, 6, 0.5), (records.PAUSED, 6, 0.4)) == 3
    assert next_after(diverged, early, diverged) == 1
    assert next_after(diverged, early, (records.FINISHED, None, 0.9)) is None


@pytest.fixture
def three(study):
    """Return a study that applies successive halving to three settings of three epochs."""
    grid = {"regimes": ["base"], "learning_rates": [[1e-3, 1e-4], [1e-4, 1e-4], [1e-5, 1e-5]]}
    return study.change(grid=grid, search={"method": "halving"}, train={"max_epochs": 3})


def files_of(study, *names):
    found = (path for name in names for path in study.folder.glob(f"results/runs/**/{name}"))
    return {path.relative_to(study.folder): path.read_bytes() for path in found}


def test_a_run_that_paused_ends_as_one_that_did_not(three, new_study):
    three.publish()
    runs, steps = three.table("tables/runs.csv"), three.table("tables/search.csv")
    assert list(zip(runs.state, runs.epochs, strict=True)) == [
        *[("paused", "1")] * 2,
        ("finished", "3"),
    ]
    assert list(steps.next) == ["go on", "pause", "pause", "stop"]
    assert steps.reason[0].startswith("place 1 of 3 by epoch 1")
    (row,) = three.table("tables/summary.csv").itertuples()
    assert (row.state, row.settings_tried) == ("final", "3")
    assert "best 1 after epoch 1" in text_of(three.folder / "results/report.html", "methods")

    full = new_study("whole grid").change(**three.config).change(search={"method": "widen"})
    full.work(lambda graph: graph.all_runs)
    three.change(search={"method": "widen"}).work(lambda graph: graph.all_runs)
    names = (records.MODEL, records.HISTORY)
    assert len(files_of(three, *names)) == 6
    assert files_of(three, *names) == files_of(full, *names)

    # Halving ranks finished runs by their histories up to the rung, so nothing is trained again.
    shutil.rmtree(full.folder / "logs")
    full.change(search={"method": "halving"}).publish()
    assert not (full.folder / "logs/train").exists()
    assert full.table("tables/search.csv").equals(steps)


def test_a_cell_whose_survivor_diverges_ends_with_its_runner_up(three):
    three.change(grid={"seeds": [0, 1]})
    (jobs,) = three.work(lambda graph: graph.all_runs[:3]).cell_jobs
    (survivor,), runner_up = jobs.tuning, jobs.rungs[0].rung_results[1]
    record = records.read_record(three.folder / survivor.output) | {"state": records.DIVERGED}
    records.write_record(three.folder / survivor.folder, record)
    three.publish()
    runs = three.table("tables/runs.csv")
    assert sorted(runs.state) == ["diverged", "finished", "finished", "paused"]
    chosen = runs[runs.selected == "True"]
    assert list(chosen.seed) == ["0", "1"]
    assert set(map(float, chosen.classifier_rate)) == {runner_up.setting.classifier_rate}
    assert three.table("tables/summary.csv").state[0] == "final"
    assert "resumed 1 paused setting" in text_of(three.folder / "results/report.html", "methods")


def test_runners_up_resume_at_their_rung_and_use_up_no_search_round(three):
    three.change(search={"rounds": 1}).work(lambda graph: graph.cell_jobs[0].first_runs)
    with contextlib.chdir(three.folder):
        for _ in range(3):
            run = three.graph().cell_jobs[0].tuning[-1]
            assert run.since == 1
            records.write_record(run.folder, {"state": records.DIVERGED})
        (slower,) = three.graph().cell_jobs[0].rounds[-1].runs
    assert (slower.spec.setting.classifier_rate, slower.since) == (1e-6, 0)


def test_widening_follows_and_tries_no_paused_setting_again(three, cli):
    three.change(search={"rounds": 1}, grid={"seeds": [0, 1]})
    later = json.loads(cli("plan", "--json", cwd=three.folder).stdout)["later"]
    assert (later["search_runs"], later["repeats"]) == (3, 1)
    (jobs,) = three.work(lambda graph: graph.cell_jobs[0].goals("runs")).cell_jobs
    settings = [run.spec.setting for run in jobs.tried]
    assert len(settings) == len(set(settings)) > 3
    with contextlib.chdir(three.folder):
        assert [run.record()["epochs"] for run in jobs.at_rungs] == [1, 1]
        assert {run.record()["epochs"] for run in (*jobs.tuning, *jobs.repeats)} == {3}
