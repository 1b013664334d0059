"""These tests check that mistakes in a SLURM profile are reported."""

import os

import pytest
from support import ROOT

from shapebias.driver.slurm.profile import check_profile


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("", "", None),
        ("gpu: 1", "gpus: 1", "'gpus' is silently ignored"),
        ("# gpu_model: a100", "gpu_model: a100-80", "hyphen"),
        ("# qos: normal", "mem_mb_per_cpu: 500", "mem_mb_per_cpu overrides"),
        ("  stylize: *gpu_job", "  stylize: {gpu: 1, mem_mb_per_cpu: 500}", None),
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
def test_an_account_must_reach_slurm_as_it_was_typed(tmp_path, monkeypatch, typed, problem):
    monkeypatch.setenv("PATH", "")
    text = (ROOT / "profiles/slurm/config.yaml").read_text()
    (tmp_path / "config.yaml").write_text(
        text.replace("# slurm_account: my_lab", f"slurm_account: {typed}")
    )
    found = [
        line for line in check_profile(tmp_path)[0] if line.startswith(("YAML", "slurm_account is"))
    ]
    assert [problem in line for line in found] == ([True] if problem else [])


def test_slurm_is_asked_what_the_plugin_would_request(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    scripts = dict.fromkeys(("scontrol", "sacct", "sacctmgr", "sshare"), "")
    scripts["sinfo"] = "echo 'cpu*'"
    scripts["sbatch"] = 'echo "$@" >> asked; case "$*" in *rule_embed*) exit 1; esac'
    for name, script in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    text = (ROOT / "profiles/slurm/config.yaml").read_text()
    text = text.replace("min(120 * attempt, 720)", "24h").replace(
        "mem_mb: 4000 * attempt", "mem: 2GB"
    )
    text = text.replace("  probe: *gpu_job", "  probe: {gpu: 1, slurm_extra: \"'--mem=1'\"}")
    (tmp_path / "config.yaml").write_text(f"{text}slurm-reservation: ours\n")
    refused, forbidden = check_profile(tmp_path)[0]
    assert refused.startswith("embed, attempt 1 (sbatch ")
    assert "'slurm_extra'" in forbidden
    assert not (tmp_path / ".snakemake").exists()
    asked = (tmp_path / "asked").read_text().splitlines()
    assert all(line.startswith("--test-only ") and "--reservation=ours" in line for line in asked)
    pack, train = (
        [line for line in asked if f"rule_{rule} " in line] for rule in ("pack", "train")
    )
    assert "-p cpu -t 1440 --mem 2000 " in pack[0]
    assert "-t 720 --mem 48000 " in train[-1]
    assert "--cpus-per-task=8 --signal=URG@125 --gpus=1" in train[-1]
