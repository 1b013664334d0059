"""This test checks how the cause of a failed job is found."""

from shapebias.driver.slurm import causes, queue


def test_out_of_memory_is_read_from_slurms_log(study, monkeypatch):
    (run, _) = study.graph().all_runs
    monkeypatch.chdir(study.folder)
    log = queue.LOGS / queue.log_folder(run) / "7.log"
    log.parent.mkdir(parents=True)
    log.write_text("slurmstepd: error: Detected 1 oom-kill event(s) in StepId=7.0.")
    note = {"slurm_id": "7", "cause": None}
    assert causes.explain(run, note, None, None) == ("out of memory", str(log))
