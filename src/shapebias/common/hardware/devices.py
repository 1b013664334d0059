"""The choice between CPU and GPU, and the memory that a job may use."""

import contextlib
import math
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import psutil
import torch
from torch.utils._pytree import tree_map_only

from shapebias.common.errors import UserError, first_line
from shapebias.common.hardware.builds import describe_build, find_gpu, install_advice
from shapebias.common.hardware.denormals import flush_denormals
from shapebias.common.hardware.sharing import offered_gpus
from shapebias.common.parallel import thread_count

T = TypeVar("T")
DRIVER_FILE = Path("/dev/nvidiactl")  # This exists while NVIDIA's driver is loaded.
DEFAULT_JOB_MEMORY = 4e9  # This many bytes are assumed if SLURM does not state a job's memory.


def choose_device(wanted: str) -> torch.device:
    """Return the device for `auto`, `cpu` or `cuda`, and flush denormals from now on.

    If a job was given a GPU that does not work, `auto` fails instead of taking the CPU.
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
            f"{describe_build()} {install_advice(find_gpu())} Or set the device to cpu."
        ) from error
    torch.backends.cudnn.deterministic = True
    return torch.device("cuda")


def expects_gpu(wanted: str) -> bool:
    """Guess a job's device without initialising CUDA, after which a process cannot safely fork."""
    has_gpu = _was_given_gpu() or DRIVER_FILE.exists()
    return wanted == "cuda" or (wanted == "auto" and has_gpu)


def host_memory() -> float:
    """Return the bytes of RAM that this job may use, within its SLURM allocation if it has one."""
    # Each GPU of a workstation may have a job of its own.
    free = min(psutil.virtual_memory().available, _cgroup_limit()) / max(1, len(offered_gpus()))
    if "SLURM_JOB_ID" not in os.environ:
        return free
    per_core = int(_from_slurm("SLURM_MEM_PER_CPU"))
    megabytes = int(_from_slurm("SLURM_MEM_PER_NODE")) or per_core * thread_count()
    return min(free, megabytes * 2**20 or DEFAULT_JOB_MEMORY)


def _cgroup_limit(root: Path = Path("/")) -> float:
    """Return the lowest limit in bytes on this process's control groups, as in a container."""
    limits, groups = [math.inf], root / "proc/self/cgroup"
    for line in groups.read_text().splitlines() if groups.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers in ("", "memory"):  # These are versions 2 and 1 of Linux's interface.
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            own, mount = Path(group.lstrip("/")), root / "sys/fs/cgroup" / controllers
            for folder in (own, *own.parents):
                with contextlib.suppress(OSError, ValueError):  # The value "max" means no limit.
                    limits.append(int((mount / folder / name).read_text()))
    return min(limits)


def _from_slurm(name: str) -> str:
    # Snakemake removes SLURM's variables, so `driver/slurm/cluster.py` keeps copies of them.
    return os.environ.get(name) or os.environ.get(f"SHAPEBIAS_{name}", "0")


def device_memory(device: torch.device) -> float:
    """Return the free bytes of a GPU's memory, or for a CPU the RAM that this job may use."""
    return torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else host_memory()


def copy_to_host(tensors: T, device: torch.device) -> Callable[[], T]:
    """Start copying nested tensors to the CPU, and return a function that waits for the copies."""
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
    is_assigned = "SLURM_JOB_ID" in os.environ or (bool(offered_gpus()) and DRIVER_FILE.exists())
    return is_assigned and visible not in ("", "-1", "NoDevFiles")


def autocast(device: torch.device, precision: str) -> torch.autocast:
    # The cache is off, because a CUDA graph would keep using cached weights after an update.
    return torch.autocast(device.type, torch.bfloat16, precision == "bfloat16", cache_enabled=False)


@contextlib.contextmanager
def deterministic(device: torch.device) -> Iterator[None]:
    """Make a GPU use its deterministic kernels, as for the gradients of padding and resizing.

    The setting holds for all threads. PyTorch warns of an operation that has no such kernel.
    """
    if device.type == "cpu" or torch.are_deterministic_algorithms_enabled():
        yield
        return
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


def uses_tf32(device: torch.device) -> bool:
    """Return whether convolutions round their inputs to 10 bits, as they do from Ampere on."""
    ampere = device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)
    return ampere and torch.backends.cudnn.allow_tf32 and os.getenv("NVIDIA_TF32_OVERRIDE") != "0"


def describe_device(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"


def channels_last(module: torch.nn.Module, device: torch.device) -> None:
    """Move a network to a device, in our batches' memory layout or its own `memory_format`."""
    layout = getattr(module, "memory_format", torch.channels_last)
    module.to(device, memory_format=layout)  # type: ignore[call-overload]


def inference_batch_size(device: torch.device) -> int:
    """Return how many images to predict at once. On a CPU, a small batch stays in the cache."""
    return 8 if device.type == "cpu" else 64
