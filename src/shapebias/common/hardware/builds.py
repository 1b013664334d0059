"""The NVIDIA driver, and the build of PyTorch that works with it."""

import os
import shlex
import sys
from typing import NamedTuple

import torch

from shapebias.common.hardware.sharing import ask_nvidia_smi

# For each CUDA build, this holds the oldest supported driver, the lowest and highest compute
# capability, and the requirement to install. The numbers are from PyTorch's release notes.
BUILDS = {"cu130": (580, 7.5, 12.9, "torch"), "cu126": (525, 5.0, 9.0, "torch<2.15")}


class Gpu(NamedTuple):
    name: str
    driver: str
    capability: str


def find_gpu() -> Gpu | None:
    """Return the first GPU, even if PyTorch cannot use it."""
    lines = ask_nvidia_smi("name,driver_version,compute_cap")
    fields = lines[0].rsplit(", ", 2) if lines else []
    return Gpu(*fields) if len(fields) == len(Gpu._fields) else None


def describe_build() -> str:
    gpu, cuda = find_gpu(), torch.version.cuda
    build = f"PyTorch {torch.__version__}, built for {f'CUDA {cuda}' if cuda else 'the CPU'}"
    if not gpu:
        return f"{build}; no NVIDIA driver was found."
    return f"{build}; {gpu.name} (compute capability {gpu.capability}) with driver {gpu.driver}."


def install_advice(gpu: Gpu | None) -> str:
    if not gpu:
        return "Ask for a node that has an NVIDIA GPU and its driver."
    driver, capability = int(gpu.driver.partition(".")[0]), float(gpu.capability)
    fits = {name: build for name, build in BUILDS.items() if build[1] <= capability <= build[2]}
    for name, (oldest_driver, *_, requirement) in fits.items():
        if driver < oldest_driver:
            continue
        if "APPTAINER_CONTAINER" in os.environ:
            return f"Put the {name} builds of torch and torchvision into wheels/, and build anew."
        if "SHAPEBIAS_CODE" in os.environ:  # The job runs in Snakemake's conda environment.
            cuda = "13.0" if name == "cu130" else "12.9"
            return f"Delete .snakemake/conda, and run again with CONDA_OVERRIDE_CUDA={cuda}."
        command = [sys.executable, "-m", "uv", "pip", "install", f"--torch-backend={name}"]
        command += ["--reinstall-package=torch", "--reinstall-package=torchvision"]
        command += [requirement, "torchvision"]
        install_uv = shlex.join([sys.executable, "-m", "pip", "install", "uv"])
        return f"Install a compatible build: `{install_uv} && {shlex.join(command)}`."
    if fits:
        return f"Ask for driver {min(build[0] for build in fits.values())} or later."
    return "No current build of PyTorch supports this GPU."
