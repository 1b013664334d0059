"""The NVIDIA driver, and the build of PyTorch that fits it."""

import os
import shlex
import shutil
import subprocess
import sys
from typing import NamedTuple

import torch

# From PyTorch's release notes: each build's least driver, and its compute capabilities.
BUILDS = {"cu130": (580, 7.5, 12.9, "torch"), "cu126": (525, 5.0, 9.0, "torch<2.15")}


class Gpu(NamedTuple):
    name: str
    driver: str
    capability: str


def find_gpu() -> Gpu | None:
    """By the driver's own tool, which answers also where PyTorch cannot."""
    if not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--query-gpu=name,driver_version,compute_cap", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True, errors="replace", timeout=120)
    cells = answer.stdout.partition("\n")[0].rsplit(", ", 2)
    return Gpu(*cells) if not answer.returncode and len(cells) == len(Gpu._fields) else None


def describe_build() -> str:
    gpu, cuda = find_gpu(), torch.version.cuda
    build = f"PyTorch {torch.__version__}, built for {f'CUDA {cuda}' if cuda else 'the CPU'}"
    if not gpu:
        return f"{build}; no NVIDIA driver answers."
    return f"{build}; {gpu.name} (compute capability {gpu.capability}) with driver {gpu.driver}."


def fitting_install(gpu: Gpu | None) -> str:
    """A sentence with the command that installs a build for this GPU and driver."""
    if not gpu:
        return "Ask for a node that has an NVIDIA GPU and its driver."
    driver, capability = int(gpu.driver.partition(".")[0]), float(gpu.capability)
    able = {name: build for name, build in BUILDS.items() if build[1] <= capability <= build[2]}
    for name, (least_driver, *_, torch_wanted) in able.items():
        if driver < least_driver:
            continue
        if "SHAPEBIAS_CODE" in os.environ:  # under `--sdm conda`
            cuda = "13.0" if name == "cu130" else "12.9"
            return f"Delete .snakemake/conda, and run again with CONDA_OVERRIDE_CUDA={cuda}."
        command = [sys.executable, "-m", "uv", "pip", "install", f"--torch-backend={name}"]
        command += ["--reinstall-package=torch", "--reinstall-package=torchvision"]
        command += [torch_wanted, "torchvision"]
        first = shlex.join([sys.executable, "-m", "pip", "install", "uv"])
        return f"This build would fit: `{first} && {shlex.join(command)}`."
    if able:
        return f"Ask for driver {min(build[0] for build in able.values())} or later."
    return "No current build of PyTorch supports this GPU."
