"""These tests check that a CUDA graph is used only if it is correct, by mocking its capture."""

from types import SimpleNamespace

import pytest
import torch

from shapebias.common.errors import RestartNeeded
from shapebias.models.classifier import pretrained
from shapebias.training import cuda_graphs

IMAGES = torch.rand(4, 3, 32, 32, generator=torch.Generator().manual_seed(0))


def faithful(module, images):
    module(images)  # A real capture warms up, which changes the batch norms' statistics.
    return module


def stale(module, images):
    return lambda _: module(images)


def without_gradients(module, _):
    return lambda images: tuple(0.5 * part + 0.5 * part.detach() for part in module(images))


@pytest.mark.parametrize(
    ("capture", "kind", "reason"),
    [
        (faithful, "replayed", "matched"),
        (stale, "plain", "did not match"),
        (without_gradients, "plain", "did not match"),
        (cuda_graphs.capture, "plain", "needs a GPU"),
    ],
)
def test_only_a_correct_graph_is_used_without_a_trace(monkeypatch, tmp_path, capture, kind, reason):
    monkeypatch.setattr(cuda_graphs, "capture", capture)
    model = pretrained("resnet18", None, 2, 0)
    before = {name: value.clone() for name, value in model.state_dict().items()}
    runner = cuda_graphs.CudaGraphRunner(model, "float32")
    runner.try_capture(IMAGES, tmp_path)
    assert (runner.kind, reason in runner.reason) == (kind, True)
    assert all(torch.equal(value, before[name]) for name, value in model.state_dict().items())
    assert all(parameter.grad is None for parameter in model.parameters())
    assert not list(tmp_path.iterdir())
    assert torch.equal(runner(1 - IMAGES)[0], model(1 - IMAGES)[0])


def test_a_capture_that_breaks_the_device_is_not_tried_again(monkeypatch, tmp_path):
    def breaks(*_, **__):
        monkeypatch.setattr(torch, "rand", breaks)
        raise RuntimeError("an illegal memory access")

    monkeypatch.setattr(cuda_graphs, "capture", breaks)
    runner = cuda_graphs.CudaGraphRunner(pretrained("resnet18", None, 2, 0), "float32")
    with pytest.raises(RestartNeeded):
        runner.try_capture(IMAGES, tmp_path)
    runner.try_capture(IMAGES, tmp_path)
    assert runner.reason.endswith("illegal memory access")


def test_a_failed_capture_gives_the_stream_back(monkeypatch):
    streams = ["default"]

    def fails(*_, **__):
        streams.append("side")
        raise RuntimeError("operation not permitted when stream is capturing")

    monkeypatch.setattr(torch.cuda, "current_stream", lambda: streams[-1])
    monkeypatch.setattr(torch.cuda, "set_stream", streams.append)
    monkeypatch.setattr(torch.cuda, "make_graphed_callables", fails)
    with pytest.raises(RuntimeError):
        cuda_graphs.capture(None, SimpleNamespace(is_cuda=True, clone=list))
    assert streams[-1] == "default"
