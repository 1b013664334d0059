"""This test checks training several runs in one shared job."""

import json

import pytest
from support import job_counts

from shapebias.spec import records


@pytest.mark.long
def test_shared_jobs_follow_a_halving_and_only_the_run_that_failed_runs_again(new_study, cli):
    study, alone = (
        new_study(name).change(
            grid={"regimes": ["base", "stylized"], "weight_decay": [0, 1e-3, 1e-1]},
            search={"method": "halving"},
            speed={"runs_per_job": most, "keep_images": "host"},
        )
        for name, most in (("together", 4), ("alone", 1))
    )
    failing = study.work(lambda graph: [*graph.downloads, *graph.all_stylized]).all_runs[0]
    obstacle = study.folder / failing.folder / records.HISTORY
    obstacle.mkdir(parents=True)
    options = ("runs", "--cores=2", "--keep-going", "--set-threads", "train=1")
    output = study.snakemake(*options, fails=True)
    assert {"train_together": 2, "collect_run": 6}.items() <= job_counts(output).items()
    status = json.loads(cli("status", "--json", cwd=study.folder).stdout)
    (failure,) = status["failures"]
    assert (failure["output"], failure["log"]) == (failing.output, failing.log)
    assert failure["cause"].startswith("IsADirectoryError")
    assert [cell["done"] for cell in status["cells"]] == [2, 3]

    obstacle.rmdir()
    counts = job_counts(study.snakemake(*options))
    assert (counts["train"], "train_together" in counts) == (1, False)
    alone.work(lambda graph: [task for jobs in graph.cell_jobs for task in jobs.goals("runs")])
    models = [[r.with_name(records.MODEL).read_bytes() for r in s.runs()] for s in (study, alone)]
    assert len(models[0]) == 2
    assert models[0] == models[1]
    assert {p["images"] for r in study.runs() for p in records.read_record(r)["paths"]} == {"host"}
