"""These tests check that denormal floats count as zero wherever a network runs."""

import os
import subprocess
import sys

# This counts the denormals that survive a multiplication large enough to use all threads.
COUNT = """
import sys, torch
def denormals(_=None):
    tiny = torch.ones(2**20, dtype=torch.int32).view(torch.float32)
    return int((tiny * 1.0).view(torch.int32).count_nonzero())
"""


def printed(code, *arguments):
    command = [sys.executable, "-c", COUNT + code, *map(str, arguments)]
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    return subprocess.check_output(command, env=environment, text=True).splitlines()[-1]


def test_a_command_flushes_denormals_on_every_thread(finished_once):
    code = """
from shapebias.cli import app
app(["predict", *sys.argv[1:]], standalone_mode=False)
print(denormals())
"""
    assert printed(code, finished_once.runs()[0], finished_once.folder / "photos/dog") == "0"


def test_workers_and_an_audited_model_flush_denormals_and_the_caller_does_not():
    code = """
from shapebias.common.hardware.denormals import without_denormals
from shapebias.data.transforms.tensors import tensor_map
before = denormals()
with without_denormals(denormals) as network:
    print(before, network(None), *tensor_map(denormals, [0]), denormals())
"""
    assert printed(code) == f"{2**20} 0 0 {2**20}"
