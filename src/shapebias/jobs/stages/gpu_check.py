"""This job runs first on a cluster, and checks that the installed PyTorch can train on the GPU."""

import logging
from pathlib import Path

import torch

from shapebias.common.errors import UserError, first_line
from shapebias.common.files import write_json
from shapebias.common.hardware.builds import describe_build, find_gpu, install_advice
from shapebias.common.hardware.devices import choose_device, describe_device
from shapebias.spec.records import RECORD_FORMAT
from shapebias.study.stages.cluster import CheckGpu

TOLERANCE = 0.05  # relative error of the gradient, far above the rounding error of TF32

log = logging.getLogger(__name__)


def check_gpu(task: CheckGpu) -> None:
    device = choose_device(task.study.config.train.device)
    try:
        # cuDNN and cuBLAS are loaded on first use, and each drops support for old GPUs at its own
        # pace, so only a real training step shows that they work.
        on_device, on_cpu = _gradient(device), _gradient(torch.device("cpu"))
        if not (on_device - on_cpu).norm() < TOLERANCE * on_cpu.norm():
            raise RuntimeError("The gradient differs from the one computed on the CPU.")
    except RuntimeError as error:
        raise UserError(
            f"A training step fails on this GPU: {first_line(error)} {describe_build()} "
            + install_advice(find_gpu())
        ) from error
    log.info("%s Training works on %s.", build := describe_build(), name := describe_device(device))
    write_json(Path(task.output), {"format": RECORD_FORMAT, "build": build, "device": name})


def _gradient(device: torch.device) -> torch.Tensor:
    """Return the first layer's gradient after one backward pass through a small, seeded network."""
    torch.manual_seed(0)
    first, images = torch.nn.Conv2d(3, 8, 3), torch.rand(4, 3, 10, 10)
    rest = torch.nn.BatchNorm2d(8), torch.nn.Flatten(), torch.nn.Linear(512, 2)
    torch.nn.Sequential(first, *rest).to(device)(images.to(device)).square().mean().backward()
    assert first.weight.grad is not None
    return first.weight.grad.cpu()
