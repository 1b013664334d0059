"""These tests run hyperparameter searches and regime variants through Snakemake."""

import json
import os
import shutil
import signal
import subprocess

import pytest
from support import job_counts


@pytest.fixture
def searching(study):
    """Return a study whose hyperparameter search always needs a second round.

    With only two weight decays, the best one is always at an edge of the grid.
    """
    axes = {"regimes": ["base"], "weight_decay": [1e-4, 1e-3], "seeds": [0, 1]}
    return study.change(grid=axes, search={"rounds": 1}, train={"max_epochs": 1})


@pytest.mark.long
def test_a_search_that_is_interrupted_between_rounds_repeats_no_run(searching, new_study, cli):
    searching.work(lambda graph: [*graph.downloads, *graph.all_stylized])
    later = json.loads(cli("plan", "--json", cwd=searching.folder).stdout)["later"]
    assert (later["search_runs"], later["repeats"]) == (1, 1)
    assert searching.jobs()["train"] == 2
    driver = searching.start("--cores=2", stderr=subprocess.PIPE, start_new_session=True)
    assert any("(Rule: decide)" in line for line in driver.stderr)
    os.killpg(driver.pid, signal.SIGKILL)
    driver.communicate()
    before = {path: path.stat().st_mtime_ns for path in searching.runs()}
    assert len(before) == 2
    searching.snakemake("--unlock")
    output = searching.snakemake("--cores=2", "--rerun-incomplete")
    assert output.count("(Rule: train)") == 2
    assert before == {path: path.stat().st_mtime_ns for path in before}

    runs, steps = searching.table("tables/runs.csv"), searching.table("tables/search.csv")
    assert list(zip(runs["round"], runs.seed, strict=True)) == [
        ("0", "0"),
        ("0", "0"),
        ("1", "0"),
        ("", "1"),
    ]
    assert runs[runs.selected == "True"].weight_decay.nunique() == 1
    assert steps.reason[0].startswith("the best weight_decay")
    assert steps.next[1] == "stop"
    (row,) = searching.table("tables/summary.csv").itertuples()
    assert (row.seeds, row.settings_tried, row.state) == ("2", "3", "final")
    assert len(searching.table("predictions/pets/squeezenet1_1/base/seed1.csv")) == 8
    assert searching.jobs() == {}
    in_process = new_study("in process").change(**searching.config)
    in_process.work()
    assert in_process.jobs_done() == searching.jobs_done()
    shutil.rmtree(searching.folder / runs[runs.selected == "False"].folder.iloc[0])
    assert job_counts(searching.snakemake("--cores=2"))["train"] == 1
    assert searching.table("tables/search.csv").equals(steps)
    assert len(list(searching.folder.glob("logs/train/**/*.log"))) == 4


def test_a_failed_cell_does_not_hold_up_another_cells_search(searching):
    searching.change(grid={"regimes": ["base", "stylized"], "seeds": [0]})
    graph = searching.work(lambda graph: [*graph.downloads, *graph.all_stylized])
    failing, *others = graph.all_runs
    searching.work(lambda _: others)
    (searching.folder / failing.folder / "history.csv").mkdir(parents=True)
    searching.snakemake("--cores=2", "--keep-going", fails=True)
    assert list(searching.table("tables/summary.csv").state) == ["missing", "final"]
    assert list(searching.table("tables/summary.csv").settings_tried) == ["1", "3"]


def test_a_variant_is_a_row_of_its_own_on_the_common_test_set(finished):
    variant = {"regime": "dann", "styles": {"alpha": 0.5}, "train": {"dann_head": "mlp"}}
    jobs = finished.change(variants={"weak": variant}).jobs()
    assert (jobs["train"], jobs["stylize"], jobs["predict"]) == (1, 2, 1)
    jobs = finished.work().cell_jobs[-1]
    assert (jobs.runs[0].spec.stylized.alpha, jobs.selections[0].spec.stylized.alpha) == (
        0.5,
        1,
    )
    finished.publish()
    assert "base_minus_dann" in finished.table("tables/weak.csv")
    comparisons = finished.table("tables/comparisons.csv")
    assert set(comparisons.against[comparisons.regime == "weak"]) == {"base", "mixed", "dann"}
