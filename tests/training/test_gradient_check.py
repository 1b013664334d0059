"""These tests plant a faulty kernel, and check that comparing gradients with the CPU's finds it."""

import json

import pytest
import torch

from shapebias.common.errors import UserError
from shapebias.spec.specs import NetworkSpec
from shapebias.study.graph import Graph
from shapebias.training import gradient_check

POOLFORMER = NetworkSpec(architecture="poolformer_s12.sail_in1k", config=None, size=64)
CPU = torch.device("cpu")


def break_pooling(monkeypatch, kind, only_channels_last=True):
    """Make a pooling layer's backward pass shift its gradient, from the third step on.

    The first two steps are the CPU's reference.
    """
    forward, step, steps = kind.forward, gradient_check._step, []

    def faulty(module, inputs):
        if len(steps) > 2 and not (only_channels_last and inputs.is_contiguous()):
            inputs = inputs.clone()
            inputs.register_hook(lambda gradient: gradient.roll(1, -1))
        return forward(module, inputs)

    monkeypatch.setattr(kind, "forward", faulty)
    monkeypatch.setattr(gradient_check, "_step", lambda *a: steps.append(1) or step(*a))


def test_a_sound_device_keeps_channels_last():
    assert not gradient_check.needs_contiguous(POOLFORMER, CPU)


def test_a_fault_in_channels_last_selects_contiguous_memory(monkeypatch):
    break_pooling(monkeypatch, torch.nn.AvgPool2d)
    assert gradient_check.needs_contiguous(POOLFORMER, CPU)


def test_a_fault_in_both_layouts_stops(monkeypatch):
    break_pooling(monkeypatch, torch.nn.AvgPool2d, only_channels_last=False)
    with pytest.raises(UserError, match="differ from the CPU's"):
        gradient_check.needs_contiguous(POOLFORMER, CPU)


def test_training_uses_the_layout_that_the_check_found(study, monkeypatch):
    graph = study.change(grid={"regimes": ["base"]}, styles={"test": False}).graph()
    monkeypatch.setattr(
        type(study), "graph", lambda _: Graph(graph.study.model_copy(update={"gpu_setup": "x"}))
    )
    with monkeypatch.context() as patch:
        break_pooling(patch, torch.nn.MaxPool2d)
        check = study.work(lambda graph: [graph.gpu_check]).gpu_check
    assert json.loads((study.folder / check.output).read_text())["contiguous"] == ["squeezenet1_1"]
    seen, forward = set(), torch.nn.MaxPool2d.forward
    monkeypatch.setattr(
        torch.nn.MaxPool2d, "forward", lambda m, x: seen.add(x.is_contiguous()) or forward(m, x)
    )
    study.work()
    assert seen == {True}
