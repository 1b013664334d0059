"""Choosing the device and the number of threads."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import psutil
import torch
from torch.utils._pytree import tree_map_only

from shapebias.common.errors import UserError, first_line
from shapebias.common.hardware.builds import describe_build, find_gpu, fitting_install
from shapebias.common.hardware.denormals import flush_denormals
from shapebias.common.parallel import thread_count

T = TypeVar("T")
UNSTATED_JOB_MEMORY = 4e9


def choose_device(wanted: str) -> torch.device:
    """Resolve `auto`, `cpu` or `cuda`. A cluster job never leaves its GPU idle unasked.

    Every job and command calls this before it computes, so denormals are turned off here too.
    """
    flush_denormals()
    if wanted == "cpu":
        return torch.device("cpu")
    if wanted == "auto" and not _was_given_gpu() and not torch.cuda.is_available():
        return torch.device("cpu")
    try:
        torch.ones(1, device="cuda").add(1).item()
    except (AssertionError, RuntimeError) as error:
        situation = "The device is cuda" if wanted == "cuda" else "This job was given a GPU"
        raise UserError(
            f"{situation}, but PyTorch {torch.__version__} cannot use one: {first_line(error)} "
            f"{describe_build()} {fitting_install(find_gpu())} Or set the device to cpu."
        ) from error
    torch.backends.cudnn.deterministic = True
    return torch.device("cuda")


def expects_gpu(wanted: str) -> bool:
    """Without touching CUDA, after which a process can no longer fork."""
    has_one = _was_given_gpu() or Path("/dev/nvidiactl").exists()
    return wanted == "cuda" or (wanted == "auto" and has_one)


def host_memory() -> float:
    """The bytes that this job may use. A node's free memory is not the job's."""
    free = float(psutil.virtual_memory().available)
    if "SLURM_JOB_ID" not in os.environ:
        return free
    per_core = int(_from_slurm("SLURM_MEM_PER_CPU"))
    megabytes = int(_from_slurm("SLURM_MEM_PER_NODE")) or per_core * thread_count()
    return min(free, megabytes * 2**20 or UNSTATED_JOB_MEMORY)


def _from_slurm(name: str) -> str:
    """Snakemake's job step drops it, so `driver/slurm/cluster.py` keeps a copy."""
    return os.environ.get(name) or os.environ.get(f"SHAPEBIAS_{name}", "0")


def device_memory(device: torch.device) -> float:
    return torch.cuda.mem_get_info(device)[1] if device.type == "cuda" else host_memory()


def copy_to_host(tensors: T, device: torch.device) -> Callable[[], T]:
    """Start copying a nest of tensors. The function waits for the copies, and gives them."""
    copies: T = tree_map_only(
        torch.Tensor, lambda t: t.detach().to("cpu", non_blocking=True, copy=True), tensors
    )
    if device.type != "cuda":
        return lambda: copies
    copied = torch.cuda.current_stream().record_event()

    def wait() -> T:
        copied.synchronize()
        return copies

    return wait


def _was_given_gpu() -> bool:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "")
    return "SLURM_JOB_ID" in os.environ and visible not in ("", "-1", "NoDevFiles")


def autocast(device: torch.device, precision: str) -> torch.autocast:
    """Without its cache of weights, which a captured step would keep for ever."""
    return torch.autocast(device.type, torch.bfloat16, precision == "bfloat16", cache_enabled=False)


def uses_tf32(device: torch.device) -> bool:
    """From Ampere on, PyTorch rounds the inputs of a float32 convolution to 10 bits of mantissa."""
    has_it = device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)
    return has_it and torch.backends.cudnn.allow_tf32 and os.getenv("NVIDIA_TF32_OVERRIDE") != "0"


def describe_device(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"


def channels_last(module: torch.nn.Module, device: torch.device) -> None:
    """Move a network to the device, in the memory layout that our batches have."""
    module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
