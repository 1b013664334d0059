"""The first job, which checks that the installed PyTorch trains correctly on the GPU."""

import logging
from pathlib import Path

import torch

from shapebias.common.errors import UserError, first_line
from shapebias.common.files import write_json
from shapebias.common.hardware.builds import describe_build, find_gpu, install_advice
from shapebias.common.hardware.devices import choose_device, describe_device
from shapebias.spec.records import RECORD_FORMAT
from shapebias.study.stages.cluster import CheckGpu
from shapebias.training.gradient_check import needs_contiguous

log = logging.getLogger(__name__)


def check_gpu(task: CheckGpu) -> None:
    device = choose_device(task.study.config.train.device)
    try:
        # cuDNN and cuBLAS are loaded on first use, and each drops support for old GPUs at its own
        # pace, so only a real training step shows that they work.
        wrong = {n.architecture for n in task.spec.networks if needs_contiguous(n, device)}
    except torch.OutOfMemoryError as error:
        raise UserError(
            "The GPU has no memory left for four images. Another program may be using it."
        ) from error
    except RuntimeError as error:
        raise UserError(
            f"A training step fails on this GPU: {first_line(error)} {describe_build()} "
            + install_advice(find_gpu())
        ) from error
    for name in sorted(wrong):
        log.warning("%s is wrong here in channels-last memory, so it will use contiguous.", name)
    build, name = describe_build(), describe_device(device)
    log.info("%s Training works on %s.", build, name)
    record = {"format": RECORD_FORMAT, "build": build, "device": name, "contiguous": sorted(wrong)}
    write_json(Path(task.output), record)
