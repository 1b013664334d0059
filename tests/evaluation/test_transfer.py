"""What a conflict takes from each of its two photos. It downloads the judge."""

import cues as rendered
import numpy as np
import pytest
import timm
import torch
import torchvision
from PIL import Image

from shapebias.commands.auditing import open_judge
from shapebias.data.tensors import stack, to_unit
from shapebias.evaluation.given.model import GivenModel
from shapebias.evaluation.probes import cues, transfer
from shapebias.evaluation.probes.judge import STRIDES, Judge, check_levels
from shapebias.spec.catalogue import JUDGE, SECOND_JUDGE, judge_for
from shapebias.training.models import pretrained

CPU = torch.device("cpu")
OVAL = rendered.oval(np.random.default_rng(0), lying=True)


@pytest.fixture(scope="module")
def judge():
    return open_judge(None, None, CPU)


def picture(grey):
    return Image.fromarray(grey.astype(np.uint8)).convert("RGB")


def striped(upright):
    return picture(128 + 60 * rendered.stripes(np.random.default_rng(0), upright))


def grow(judge, donors):
    shapes = [picture(50 + 150 * OVAL)] * len(donors)
    patterns = [cues.regular_pattern(donor, 0) for donor in donors]
    batches = (to_unit(stack(pictures), CPU) for pictures in (shapes, donors, patterns))
    return transfer.grow_texture(judge, *batches).mean(dim=1).numpy()


def test_a_conflict_has_the_donors_stripes_on_the_other_shape(judge):
    upright, lying = grow(judge, [striped(True), striped(False)])
    for grown in (upright, lying.T):
        assert np.diff(grown, axis=1).std() > 1.5 * np.diff(grown, axis=0).std()
    for grown in (upright, lying):
        assert grown[OVAL].mean() > grown[~OVAL].mean() + 0.1


def test_a_conflict_ignores_its_batch_and_a_blank_donor_harms_nothing(judge, monkeypatch):
    monkeypatch.setattr(transfer, "STEPS", 3)
    together = grow(judge, [striped(True), picture(0 * OVAL)])
    assert np.isfinite(together).all()
    assert np.abs(together[0] - grow(judge, [striped(True)])[0]).mean() < 1 / 255


def test_only_a_regular_pattern_is_laid_on():
    irregular = picture(np.random.default_rng(0).integers(256, size=OVAL.shape))
    assert np.ptp(cues.regular_pattern(irregular, 0)) == 0
    assert np.ptp(cues.regular_pattern(striped(True), 0)) > 40


@pytest.mark.parametrize("name", [JUDGE, SECOND_JUDGE, "resnet50.a1_in1k"])
def test_each_judge_that_we_name_has_its_levels(name):
    model = pretrained(name, None, 2, 0)
    check_levels(model)
    levels = Judge(model, 64).levels(torch.rand(1, 3, 64, 64))
    assert tuple(64 // level.shape[2] for level in levels) == STRIDES


@pytest.mark.parametrize(
    ("make", "chosen"),
    [
        (lambda: timm.create_model("efficientnet_b0"), SECOND_JUDGE),
        (torchvision.models.efficientnet_b0, SECOND_JUDGE),
        (lambda: timm.create_model("mnasnet_050"), JUDGE),  # of timm's class EfficientNet
        (lambda: torch.flatten, JUDGE),
    ],
)
def test_no_model_is_judged_by_its_own_architecture(make, chosen):
    assert judge_for(GivenModel("best.pt", make(), None, None).names()) == chosen
