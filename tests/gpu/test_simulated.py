"""The GPU's tests on a simulated device, which needs a process of its own."""

import subprocess
import sys

import pytest
import torch
from support import ROOT


@pytest.mark.skipif(torch.cuda.is_available(), reason="the tests run on the real GPU")
@pytest.mark.skipif(not torch.version.cuda, reason="needs a build of PyTorch for CUDA")
def test_the_gpu_path_works_on_a_simulated_device(tmp_path):
    command = [sys.executable, "-m", "pytest", "-p", "gpu.simulated_cuda", "--basetemp", tmp_path]
    command += ["--tb=short", "--show-capture=no", "tests/gpu/test_on_device.py"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "skipped" not in result.stdout.splitlines()[-1]
