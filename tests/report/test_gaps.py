"""This test checks that the tables mark results that are missing or diverged."""

import shutil

from shapebias.report.results import Results
from shapebias.spec import records


def test_a_diverged_first_seed_and_a_missing_repeat_are_marked(study, monkeypatch):
    study.change(grid={"regimes": ["base"], "seeds": [0, 1]}, probes=["separability"])
    (jobs,) = study.work().cell_jobs
    monkeypatch.chdir(study.folder)
    first = jobs.runs[0]
    shutil.move(jobs.runs[1].folder, "aside")
    frames = Results(study.graph()).frames
    assert {*frames["summary"].state, *frames["probes"].state} == {"provisional"}
    shutil.move("aside", jobs.runs[1].folder)
    records.write_record(first.folder, first.record() | {"state": records.DIVERGED})
    results = Results(study.work())
    assert (results.is_complete, list(results.frames["summary"].seeds)) == (True, [1])
    assert "leaves out seeds that diverged" in results.tables["summary"].text()
