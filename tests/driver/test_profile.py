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
