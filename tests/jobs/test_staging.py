"""This test checks copying image shards to a compute node's local disk."""


def test_staged_shards_give_the_same_run_and_leave_nothing(new_study, tmp_path, monkeypatch):
    (tmp_path / "disk").mkdir()
    monkeypatch.setenv("NODE_DISK", str(tmp_path / "disk"))
    plain, staged = new_study("plain"), new_study("staged").change(local_disk="$NODE_DISK")
    for study in (plain, staged):
        (run,) = study.change(grid={"regimes": ["dann"]}).work().all_runs
    assert "Staged" in (staged.folder / run.log).read_text()
    assert len({(s.folder / run.folder / "history.csv").read_text() for s in (plain, staged)}) == 1
    assert not list((tmp_path / "disk").iterdir())
