"""The tables mark results that are missing or diverged."""

import shutil

import pandas as pd

from shapebias.report.results import Results
from shapebias.report.tables.probe_tables import probes_table
from shapebias.spec import records
from shapebias.spec.config.validation import validate


def test_a_diverged_first_seed_and_a_missing_repeat_are_marked(study, monkeypatch):
    study.change(grid={"regimes": ["base"], "seeds": [0, 1]}, probes=["separability"])
    (jobs,) = study.work().cell_jobs
    monkeypatch.chdir(study.folder)
    first = jobs.runs[0]
    shutil.move(jobs.runs[1].folder, "aside")
    frame = Results(study.graph()).frame
    assert {*frame("summary").state, *frame("probes").state} == {"provisional"}
    shutil.move("aside", jobs.runs[1].folder)
    records.write_record(first.folder, first.record() | {"state": records.DIVERGED})
    results = Results(study.work())
    assert (results.is_complete, list(results.frame("summary").seeds)) == (True, [1])
    assert "diverged" in results.table("summary").notes[-1]


def test_a_probe_is_missing_only_for_a_model_that_has_not_finished(study):
    frozen = study.change(grid={"regimes": ["base", "shape"]}).graph().study
    config = validate(study.config | {"variants": {"own": {"regime": "base", "model": "resnet18"}}})
    frozen = frozen.model_copy(update={"config": config})
    row = {"dataset": "pets", "probe": "suppression", "condition": "clean", "measure": "accuracy"}
    row |= {"value": 50, "low": 40, "high": 60, "images": 9, "seeds": 1, "few_hits": False}
    row |= {"state": "final", "minus_base": None, "verdict": None, "only_prediction": None}
    rows = [
        row | {"model": "squeezenet1_1", "regime": "base"},
        row | {"model": "resnet18", "regime": "own"},
    ]
    rows.append(
        {"dataset": "pets", "model": "squeezenet1_1", "regime": "shape", "state": "missing"}
    )
    (shown,) = probes_table(frozen, pd.DataFrame(rows)).rows
    assert shown[-3:] == ["50.0 [40.0, 60.0]", "missing", "50.0 [40.0, 60.0]"]
