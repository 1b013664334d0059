"""These tests check the choice between CPU and GPU."""

import pytest

from shapebias.common.errors import UserError
from shapebias.common.hardware import devices
from shapebias.common.hardware.devices import choose_device


def test_auto_refuses_the_cpu_only_in_a_job_that_was_given_a_gpu(monkeypatch):
    if choose_device("auto").type == "cuda":
        pytest.skip("this machine's GPU works")
    monkeypatch.setenv("SLURM_JOB_ID", "1")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    assert choose_device("cpu").type == "cpu"
    with pytest.raises(UserError, match="given a GPU"):
        choose_device("auto")


def test_host_memory_keeps_within_the_lowest_cgroup_limit(tmp_path):
    files = {
        "proc/self/cgroup": "0::/a/b",
        "sys/fs/cgroup/a/b/memory.max": "max",
        "sys/fs/cgroup/a/memory.max": "500",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert devices._cgroup_limit(tmp_path) == 500


def test_the_jobs_of_a_workstation_divide_its_memory(monkeypatch):
    monkeypatch.setattr(devices, "_cgroup_limit", lambda: 1000)
    monkeypatch.setenv("SHAPEBIAS_GPUS", "0 1 2 3")
    assert devices.host_memory() == 250
