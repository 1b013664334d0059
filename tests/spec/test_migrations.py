"""These tests check migrations, such as that old records never get digests of damaged tables."""

import pytest

from shapebias.spec import migrations
from shapebias.study.storage import damage

SELECTION = {"winner": "run", "run": "x", "spec": {"stylized": {"alpha": 1}}}
TABLES = {
    "history.csv": ({"epochs": 2}, b"epoch,loss\n1,0.5\n2,0.4\n"),
    "predictions.csv": (SELECTION, b"path,test_set\na,base\nb,base\na,stylized\nb,stylized\n"),
}


@pytest.fixture(params=TABLES)
def stored(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    record, data = TABLES[request.param]
    (table := tmp_path / request.param).write_bytes(data)
    return table, lambda: [p.path for p in damage.in_outputs(tmp_path / "record.json", record)]


def test_a_later_change_is_found(stored):
    table, problems = stored
    assert problems() == []
    table.write_bytes(table.read_bytes().replace(b"\n", b"0\n"))
    assert problems() == [table]


@pytest.mark.parametrize("cut", [lambda d: d[:-3], lambda d: b"".join(d.splitlines(True)[:-1])])
def test_a_table_that_was_cut_before_the_upgrade_is_found_until_it_is_restored(stored, cut):
    table, problems = stored
    table.write_bytes(cut(data := table.read_bytes()))
    assert problems() == [table]
    table.write_bytes(data)
    assert problems() == []


def test_an_old_run_gets_the_name_of_its_schedule():
    specs = ({"plateau_epochs": None}, {"plateau_epochs": 3}, {"warmup_epochs": 0})
    names = [migrations.migrate_run_spec(spec)["schedule"] for spec in specs]
    assert names == ["milestones", "plateau", "cosine"]


def test_an_old_index_gets_the_parts_that_lay_beside_it(tmp_path):
    (tmp_path / "rejected.json").write_text('{"kept": 1, "rejected": {"b": "empty file"}}')
    parts = {"layout": "class folders", "orphans": {}, "skipped": []}
    index = migrations.migrate_index({"format": 1, "photos": [["a"]], **parts}, tmp_path)
    assert index == {"format": 3, "samples": [["a"]], "rejected": {"b": "empty file"}, **parts}
