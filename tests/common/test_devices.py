"""These tests check the choice between CPU and GPU."""

import pytest

from shapebias.common.errors import UserError
from shapebias.common.hardware.devices import choose_device


def test_auto_refuses_the_cpu_only_in_a_job_that_was_given_a_gpu(monkeypatch):
    if choose_device("auto").type == "cuda":
        pytest.skip("this machine's GPU works")
    monkeypatch.setenv("SLURM_JOB_ID", "1")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    assert choose_device("cpu").type == "cpu"
    with pytest.raises(UserError, match="This job was given a GPU"):
        choose_device("auto")
