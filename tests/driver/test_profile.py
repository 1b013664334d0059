"""This test checks that mistakes in a SLURM profile are reported."""

import pytest
from support import ROOT

from shapebias.driver.slurm.profile import check_profile


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("", "", None),
        ("gpu: 1", "gpus: 1", "'gpus' is silently ignored"),
        ("# gpu_model: a100", "gpu_model: a100-80", "hyphen"),
        ("  stylize: *", "  stylise: *", "Did you mean 'stylize'"),
    ],
)
def test_the_profile_is_checked(tmp_path, monkeypatch, old, new, problem):
    monkeypatch.setenv("PATH", "")
    text = (ROOT / "profiles/slurm/config.yaml").read_text()
    (tmp_path / "config.yaml").write_text(text.replace(old, new))
    problems = " ".join(check_profile(tmp_path)[0])
    assert problem in problems if problem else not problems


@pytest.mark.parametrize(
    ("typed", "problem"),
    [
        ("my lab", "no spaces"),
        ("00417", "as 271"),
        ("1_000", "as 1000"),
        ('"00417"', ""),
        ("417", ""),
    ],
)
def test_an_account_must_reach_slurm_as_it_was_typed(tmp_path, typed, problem):
    text = (ROOT / "profiles/slurm/config.yaml").read_text()
    (tmp_path / "config.yaml").write_text(
        text.replace("# slurm_account: my_lab", f"slurm_account: {typed}")
    )
    found = [
        line for line in check_profile(tmp_path)[0] if line.startswith(("YAML", "slurm_account is"))
    ]
    assert [problem in line for line in found] == [True] * bool(problem)
