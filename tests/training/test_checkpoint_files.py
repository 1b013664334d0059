"""These tests check that common forms of checkpoint load, and that pickled code never runs."""

import argparse
import collections
import contextlib
import os
import re
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision

from shapebias.common.errors import UserError
from shapebias.models import classifier
from shapebias.models.weight_files import read_state

IMAGES = torch.rand(2, 3, 64, 64, generator=torch.Generator().manual_seed(0))
SCALED = torchvision.transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))(IMAGES)


class HyperParameters(dict):
    """This subclass of dict imitates PyTorch Lightning's `AttributeDict`."""


def prefixed(prefix, state):
    return {prefix + key: value for key, value in state.items()}


def trained_optimizer(net):
    optimizer = torch.optim.Adam(net.fc.parameters())
    net.fc.weight.grad = torch.zeros_like(net.fc.weight)
    optimizer.step()
    return optimizer.state_dict()


FORMS = {
    "plain": lambda net: net.state_dict(),
    "DataParallel": lambda net: prefixed("module.", net.state_dict()),
    "compiled": lambda net: prefixed("_orig_mod.module.", net.state_dict()),
    "with its optimiser": lambda net: {
        "weights": prefixed("module.", net.state_dict()),
        "optimizer": trained_optimizer(net),
        "scores": {"top1": torch.tensor(0.9)},
    },
    "with arguments": lambda net: {
        "state_dict": net.state_dict(),
        "args": argparse.Namespace(data=Path("photos")),
        "best": np.float64(0.9),
        "history": collections.defaultdict(list, loss=[np.ones(2)]),
    },
    "beside an average": lambda net: {"ema": {"x": torch.ones(2, 2)}, "model": net.state_dict()},
    "Lightning": lambda net: {
        "state_dict": prefixed("model.", net.state_dict()) | {"criterion.weight": torch.ones(3)},
        "hyper_parameters": HyperParameters(rate=0.1),
    },
    "whole": lambda net: net,
    "with dropout": lambda net: {k.replace("fc.", "fc.1."): v for k, v in net.state_dict().items()},
}


@pytest.fixture(scope="module")
def net():
    return torchvision.models.shufflenet_v2_x0_5(num_classes=3).eval()


def reopened(architecture, content, folder, **options):
    torch.save(content, folder / "weights.pth", **options)
    return classifier.with_own_head(architecture, read_state(folder / "weights.pth"))


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_networks_own_logits(form, net, tmp_path):
    model = reopened("shufflenet_v2_x0_5", FORMS[form](net), tmp_path)
    assert model.net.state_dict().keys() == net.state_dict().keys()
    assert all(torch.equal(model.net.state_dict()[k], v) for k, v in net.state_dict().items())


def test_pretrained_weights_load_from_pytorchs_old_file_format(net, tmp_path):
    content = {"state_dict": prefixed("module.", net.state_dict()), "args": argparse.Namespace(a=1)}
    torch.save(content, tmp_path / "old.pth", _use_new_zipfile_serialization=False)
    model = classifier.pretrained("shufflenet_v2_x0_5", read_state(tmp_path / "old.pth"), 2, seed=0)
    assert torch.equal(model.net.conv1[0].weight, net.conv1[0].weight)


def test_densenets_published_names(tmp_path):
    net = torchvision.models.densenet121(num_classes=2).eval()
    old = {
        re.sub(r"(denselayer\d+\.(?:norm|conv))", r"\1.", key): value
        for key, value in net.state_dict().items()
        if "num_batches" not in key
    }
    assert torch.allclose(reopened("densenet121", old, tmp_path)(IMAGES)[0], net(SCALED), atol=1e-5)


def test_googlenet_loses_its_auxiliary_heads_and_transforms_its_input(tmp_path):
    net = torchvision.models.googlenet(num_classes=2, transform_input=True, init_weights=False)
    model = reopened("googlenet", net.state_dict(), tmp_path)
    assert model.train()(IMAGES)[0].shape == (2, 2)
    assert model.net.transform_input
    assert torch.equal(model.net.fc.weight, net.fc.weight)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda s: {"teacher": s, "student": s}, r"several sets of weights \(student, teacher\)"),
        (lambda s: prefixed("a.", s) | prefixed("b.", s), "several networks"),
        (lambda s: prefixed("body.", s) | {"top.weight": torch.ones(2, 3)}, "the extra top.weight"),
        (lambda s: {"epoch": 3}, "holds no weights"),
    ],
)
def test_an_ambiguous_checkpoint_is_refused(content, message, net, tmp_path):
    with pytest.raises(UserError, match=message):
        reopened("shufflenet_v2_x0_5", content(net.state_dict()), tmp_path)


@pytest.mark.parametrize("function", [os.mkdir, Path.mkdir])
@pytest.mark.parametrize("zipped", [True, False])
def test_code_in_a_pickle_never_runs(function, zipped, tmp_path):
    class Trap:
        def __reduce__(self):
            return function, (tmp_path / "ran",)

    content = {"state_dict": {"weight": torch.ones(2, 2)}, "extra": Trap()}
    torch.save(content, tmp_path / "weights.pth", _use_new_zipfile_serialization=zipped)
    with contextlib.suppress(UserError):
        read_state(tmp_path / "weights.pth")
    assert not (tmp_path / "ran").exists()
