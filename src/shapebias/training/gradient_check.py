"""Checks that a device computes a network's loss and gradients as the CPU does.

A faulty GPU kernel raises no error, and a network that trains on its gradients is silently worse.
"""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from shapebias.common.errors import UserError
from shapebias.common.hardware.devices import channels_last
from shapebias.models.classifier import Classifier, pretrained
from shapebias.spec.specs import NetworkSpec

IMAGES = 4
TOLERANCE = 0.02  # relative to the norm of the CPU's result.
# Some deep networks amplify rounding errors. A device may differ by this many times as much as the
# CPU does from itself after a tiny change of its input, but never by more than `LARGEST_TOLERANCE`.
NOISE_FACTOR, LARGEST_TOLERANCE = 5, 0.2
CPU = torch.device("cpu")


class Step(NamedTuple):
    loss: Tensor
    gradients: Tensor

    def error(self, reference: "Step") -> float:
        """Return the larger of the relative errors in the loss and in the gradients."""
        errors = [(a - b).norm() / b.norm() for a, b in zip(self, reference, strict=True)]
        return float(torch.stack(errors).nan_to_num(torch.inf).max())


def needs_contiguous(network: NetworkSpec, device: torch.device) -> bool:
    """Return whether only contiguous memory gives the right result. Raise if no layout does."""
    model = _seeded(network)
    images = torch.rand(IMAGES, 3, network.size, network.size)
    reference = _step(model, images, CPU, torch.contiguous_format)
    nudged = _step(model, images + 1e-6 * torch.randn_like(images), CPU, torch.contiguous_format)
    tolerance = min(max(TOLERANCE, NOISE_FACTOR * nudged.error(reference)), LARGEST_TOLERANCE)
    with _without_tf32():
        for layout in (torch.channels_last, torch.contiguous_format):
            error = _step(model, images, device, layout).error(reference)
            if error <= tolerance:
                return layout == torch.contiguous_format
    raise UserError(
        f"The loss or the gradients of {network.architecture} differ from the CPU's by "
        f"{error:.0%}, in both memory layouts. Upgrade PyTorch, or use another GPU or model."
    )


@torch.no_grad()
def _seeded(network: NetworkSpec) -> Classifier:
    """Return the network with seeded weights, in which every layer matters and none is random."""
    model = pretrained(network.architecture, None, 2, 0, network.config).resized(network.size)
    for module in model.eval().modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm):
            module.training = True
    # Residual branches and heads often start at or near zero, which would hide their errors.
    for name, parameter in model.named_parameters():
        if not name.endswith("bias") and parameter.abs().max() < 1e-3:
            parameter.normal_(std=0.3 if parameter.squeeze().ndim == 1 else 0.02)
    return model


def _step(
    model: Classifier, images: Tensor, device: torch.device, layout: torch.memory_format
) -> Step:
    model = copy.deepcopy(model)
    model.memory_format = layout
    channels_last(model, device)
    logits = model(images.to(device, memory_format=torch.channels_last))[0]
    loss = cross_entropy(logits, torch.arange(IMAGES, device=device) % 2)
    loss.backward()
    gradients = [p.grad.flatten() for p in model.parameters() if p.grad is not None]
    return Step(loss.detach().double().cpu(), torch.cat(gradients).double().cpu())


@contextmanager
def _without_tf32() -> Iterator[None]:
    """Compute in full float32, since TF32's rounding could pass for a fault."""
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    before = cudnn.allow_tf32, matmul.allow_tf32
    cudnn.allow_tf32 = matmul.allow_tf32 = False
    try:
        yield
    finally:
        cudnn.allow_tf32, matmul.allow_tf32 = before
