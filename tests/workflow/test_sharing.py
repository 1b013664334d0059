"""This test checks that several studies can share one cache."""

import json
import stat
import subprocess

import pytest


@pytest.mark.long
def test_two_studies_fill_one_cache_at_once_and_a_third_stylizes_nothing(new_study, tmp_path, cli):
    shared = tmp_path / "shared"
    first, second, third = (
        new_study(name).change(cache=str(shared), grid={"regimes": ["stylized"]}) for name in "abc"
    )
    drivers = [s.start("--cores=1", "runs", stderr=subprocess.PIPE) for s in (first, second)]
    for process in drivers:
        output = process.communicate()[1]
        assert process.returncode == 0, output
    models = [s.runs()[0].with_name("model.safetensors").read_bytes() for s in (first, second)]
    assert models[0] == models[1]
    assert third.jobs("runs") == {"train": 1, "runs": 1}
    assert all(path.stat().st_mode & stat.S_IWGRP for path in (shared, *shared.rglob("*")))
    entries = json.loads(cli("cache", shared, "--json").stdout)
    assert sorted(entry["entry"].split("/")[0] for entry in entries) == [
        *["fetch_weights"] * 3,
        *("pack", "style_bank", "stylize"),
    ]
    assert all(entry["bytes"] and entry["state"] == "whole" for entry in entries)
