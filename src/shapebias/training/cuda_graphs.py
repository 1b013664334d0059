"""A network's forward and backward passes as CUDA graphs, which replay their kernel launches.

The loss and the optimiser stay outside the graph, so regimes and schedules need no changes.
"""

import gc
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

from shapebias.common.errors import RestartNeeded, first_line
from shapebias.common.files import write_text
from shapebias.common.hardware.devices import autocast
from shapebias.models.classifier import Classifier

REPLAYED, PLAIN = "replayed", "plain"
TRIAL = ".replay-trial"  # This file remains if capturing a graph crashes the process.
TOLERANCE = 1e-3  # relative to the norm of each result.

Forward = Callable[[Tensor], tuple[Tensor, Tensor]]


class Pass(nn.Module):
    """Runs a classifier at a precision, and returns its logits and features in float32."""

    def __init__(self, model: Classifier, precision: str) -> None:
        super().__init__()
        self.model, self.precision = model, precision

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        with autocast(images.device, self.precision):
            logits, features = self.model(images)
        return logits.float(), features.float()


def capture(module: Pass, images: Tensor) -> Forward:
    if not images.is_cuda:
        raise RuntimeError("it needs a GPU")
    # The graph keeps alive nodes that were made on its side stream. PyTorch synchronises the two
    # streams, and would warn of that in every run.
    torch.autograd.graph.set_warn_on_accumulate_grad_stream_mismatch(False)
    stream = torch.cuda.current_stream()
    try:
        graphed: Forward = torch.cuda.make_graphed_callables(  # type: ignore[assignment]
            module, (images.clone(),), allow_unused_input=True
        )
    finally:
        # A failed capture leaves its side stream current, while the loader uses the default one.
        torch.cuda.set_stream(stream)
    return graphed


class CudaGraphRunner:
    """A `Pass` that is replayed for batches that have the captured shape and need no gradient."""

    def __init__(self, model: Classifier, precision: str) -> None:
        self.plain, self.kind, self.reason = Pass(model, precision), PLAIN, "it was not tried"
        self._replay: Forward = self.plain
        self._shape = torch.Size()

    def __call__(self, images: Tensor) -> tuple[Tensor, Tensor]:
        if images.shape != self._shape or images.requires_grad:
            return self.plain.forward(images)
        logits, features = self._replay(images)
        return logits.clone(), features.clone()  # The next replay overwrites the graph's outputs.

    def try_capture(self, images: Tensor, folder: Path) -> None:
        """Capture a graph, and use it if it matches the plain pass. The model stays unchanged."""
        if (folder / TRIAL).exists():
            self.reason = f"an earlier capture ended its job: {(folder / TRIAL).read_text()}"
            return
        model = self.plain.model
        buffers = [buffer.clone() for buffer in model.buffers()]
        write_text(folder / TRIAL, "it was killed")
        try:
            replay = capture(Pass(model, self.plain.precision), images)
            # Compare on new batches, to expose a graph that reuses old inputs or random numbers.
            trials = enumerate((images.flip(0), 1 - images))
            if all(self._agrees(replay, batch, buffers, seed) for seed, batch in trials):
                self._replay, self._shape = replay, images.shape
                self.kind, self.reason = REPLAYED, "it matched the plain step"
            else:
                self.reason = "the replay did not match the plain step"
        except Exception as error:  # A capture can raise many kinds of error.
            self.reason = f"the capture failed: {first_line(error)}"
        try:
            self._reset(buffers)
            replay = self.plain
            gc.collect()  # A rejected graph has a reference cycle, which keeps its memory in use.
            torch.cuda.empty_cache()
            torch.rand(1, device=images.device).item()
        except RuntimeError as error:
            write_text(folder / TRIAL, self.reason)
            raise RestartNeeded(self.reason) from error
        (folder / TRIAL).unlink()

    def _agrees(self, replay: Forward, images: Tensor, buffers: list[Tensor], seed: int) -> bool:
        model, results = self.plain.model, []
        for forward in (self.plain, replay):
            self._reset(buffers)
            torch.manual_seed(seed)
            logits, features = forward(images)
            (logits.square().mean() + features.mean()).backward()
            gradients = [p.grad for p in model.parameters() if p.grad is not None]
            parts = ([logits], [features], gradients, [*model.buffers()])
            results.append([torch.cat([t.detach().flatten().float() for t in p]) for p in parts])
        return all(
            plain.shape == ours.shape and bool((ours - plain).norm() <= TOLERANCE * plain.norm())
            for plain, ours in zip(*results, strict=True)
        )

    def _reset(self, buffers: list[Tensor]) -> None:
        self.plain.zero_grad()
        for buffer, saved in zip(self.plain.model.buffers(), buffers, strict=True):
            buffer.copy_(saved)
