"""Cache entries."""

import contextlib
import os
import shutil

import pytest

from shapebias.common import cache
from shapebias.common.errors import UserError
from shapebias.common.files import write_text


def test_an_entry_of_a_newer_format_is_refused_and_kept(tmp_path):
    (tmp_path / cache.MARKER).write_text('{"format": 2}')
    with pytest.raises(UserError, match="upgrade"):
        cache.fill(tmp_path, {}, lambda folder: None)
    assert (tmp_path / cache.MARKER).exists()


@pytest.fixture
def no_lock(monkeypatch):
    """As on two hosts whose file system does not share locks."""
    monkeypatch.setattr(cache, "locked", lambda _: contextlib.nullcontext())


def contents(entry):
    return {path.name: path.read_text() for path in entry.iterdir() if path.name != cache.MARKER}


def writes(text, between=lambda: None):
    def make(folder):
        write_text(folder / "a", text)
        between()
        write_text(folder / "b", text)

    return make


@pytest.mark.parametrize("patience", [900, -1])
def test_two_jobs_that_both_fill_an_entry_leave_one_whole(tmp_path, no_lock, monkeypatch, patience):
    """With no patience, the second takes the first one's folder for abandoned."""
    monkeypatch.setattr(cache, "ABANDONED_SECONDS", patience)
    entry = tmp_path / "entry"
    assert not cache.fill(
        entry, {}, writes("first", lambda: cache.fill(entry, {}, writes("second")))
    )
    assert contents(entry) == {"a": "second", "b": "second"}
    assert list(tmp_path.iterdir()) == [entry]


def test_a_job_whose_folder_was_taken_publishes_nothing(tmp_path):
    def take_it():
        shutil.rmtree(next(tmp_path.glob(".entry.*.partial")))

    with pytest.raises(UserError, match="Another job took over"):
        cache.fill(tmp_path / "entry", {}, writes("first", take_it))
    assert not (tmp_path / "entry").exists()


@pytest.mark.parametrize("umask", [0o022, 0o077, 0])
def test_entries_are_for_the_caches_group_alone(tmp_path, umask):
    shared = tmp_path / "shared"
    shared.mkdir()
    shared.chmod(0o775)
    if not os.getuid():  # Then the folder's group can differ from ours.
        os.chown(shared, -1, 4321)

    def make(folder):
        (folder / "images").mkdir()
        (folder / "images/copied.jpg").touch()
        (folder / "images/copied.jpg").chmod(0o604)
        write_text(folder / "index.json", "{}")

    before = os.umask(umask)
    try:
        cache.fill(shared / "pack/entry", {}, make)
        write_text(shared / "page.html", "")
    finally:
        os.umask(before)
    for path in shared.rglob("*"):
        status = path.stat()
        assert (status.st_mode & 0o007, status.st_gid) == (0, shared.stat().st_gid), path
        assert status.st_mode & 0o060 == 0o060 or path.suffix == ".html", path


def test_an_earlier_releases_entries_are_closed_to_others(tmp_path):
    (tmp_path / "pack/entry").mkdir(parents=True)
    (tmp_path / "pack").chmod(0o775)
    cache.close_to_others(tmp_path, ["pack", "stylize"])
    assert (tmp_path / "pack").stat().st_mode & 0o777 == 0o770
