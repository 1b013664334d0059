"""The synthesis of cue conflicts. The tests download the judge and its partner."""

import cues as rendered
import numpy as np
import pytest
import timm
import torch
import torchvision
from PIL import Image

from shapebias.common.errors import UserError
from shapebias.data.transforms.tensors import stack, to_unit
from shapebias.evaluation.audit.conflict_cache import SynthesisNetworks
from shapebias.evaluation.probes.cues import isolation, synthesis
from shapebias.models.classifier import pretrained
from shapebias.models.given.model import architecture_of
from shapebias.spec.config.sections import Model
from shapebias.spec.registry import judges
from shapebias.spec.registry.judges import JUDGE, PARTNER, SECOND_JUDGE, SECOND_PARTNER

CPU = torch.device("cpu")
OVAL = rendered.oval(np.random.default_rng(0), lying=True)


@pytest.fixture(scope="module")
def judge():
    return SynthesisNetworks([]).open(CPU)


def to_image(grey):
    return Image.fromarray(grey.astype(np.uint8)).convert("RGB")


def striped(upright):
    return to_image(128 + 60 * rendered.stripes(np.random.default_rng(0), upright))


def synthesise(judge, donors):
    shapes = [to_image(50 + 150 * OVAL)] * len(donors)
    patterns = [isolation.regular_pattern(donor, 0) for donor in donors]
    batches = (to_unit(stack(images), CPU) for images in (shapes, donors, patterns))
    return synthesis.synthesise_texture(judge.synthesis_networks, *batches).mean(dim=1).numpy()


def test_a_conflict_has_the_donors_stripes_on_the_other_shape(judge):
    upright, lying = synthesise(judge, [striped(True), striped(False)])
    for made in (upright, lying.T):
        assert np.diff(made, axis=1).std() > 1.5 * np.diff(made, axis=0).std()
    for made in (upright, lying):
        assert made[OVAL].mean() > made[~OVAL].mean() + 0.1


def test_a_conflict_ignores_its_batch_and_a_blank_donor_harms_nothing(judge, monkeypatch):
    monkeypatch.setattr(synthesis, "STEPS", 3)
    together = synthesise(judge, [striped(True), to_image(0 * OVAL)])
    assert np.isfinite(together).all()
    assert np.abs(together[0] - synthesise(judge, [striped(True)])[0]).mean() < 1 / 255


def texture_loss(goal, levels):
    pairs = zip(synthesis.LEVEL_WEIGHTS, goal.grams_of(levels), goal.grams, strict=True)
    return sum(
        w * (made - target).square().sum() / target.square().sum() for w, made, target in pairs
    )


def test_the_written_out_gradient_is_that_of_the_texture_loss(judge):
    donor, image = to_unit(stack([striped(True), to_image(200 * OVAL)]), CPU).split(1)
    goal = synthesis.Goal(judge.model, donor)
    levels = [each.detach().requires_grad_() for each in synthesis.levels_of(judge.model, image)]
    wanted = torch.autograd.grad(texture_loss(goal, levels), levels)
    for ours, theirs in zip(goal.level_gradients(levels), wanted, strict=True):
        assert (ours - theirs).norm() < 1e-4 * theirs.norm()


def test_a_conflict_approaches_its_donor_for_both_synthesis_networks(judge, monkeypatch):
    monkeypatch.setattr(synthesis, "STEPS", 6)
    noise = np.random.default_rng(0).integers(40, 216, size=(56, 56))
    donor = to_unit(stack([to_image(noise).resize((224, 224))]), CPU)
    shape = to_unit(stack([to_image(50 + 150 * OVAL).resize((224, 224))]), CPU)

    def error(model, synthesis_networks):
        made = synthesis.synthesise_texture(
            synthesis_networks, shape, donor, torch.full_like(donor, 128 / 255)
        )
        return texture_loss(synthesis.Goal(model, donor), synthesis.levels_of(model, made))

    first, second = judge.synthesis_networks
    assert error(first, judge.synthesis_networks) < error(first, [second])
    assert error(second, judge.synthesis_networks) < error(second, [first])


def test_the_gradient_has_unit_length_however_far_the_goal_is(judge):
    donors = to_unit(stack([striped(True), to_image(128 + OVAL)]), CPU)
    gradient = synthesis.Goal(judge.model, donors).gradient(
        donors[:1].flip(2).repeat(2, 1, 1, 1), 0, 0
    )
    assert gradient.flatten(1).norm(dim=1).tolist() == pytest.approx([1, 1], abs=1e-3)


def test_only_a_regular_pattern_is_added_at_the_start():
    irregular = to_image(np.random.default_rng(0).integers(256, size=OVAL.shape))
    assert np.ptp(isolation.regular_pattern(irregular, 0)) == 0
    assert np.ptp(isolation.regular_pattern(striped(True), 0)) > 40


@pytest.mark.parametrize("name", [JUDGE, SECOND_JUDGE, *judges.PARTNERS])
def test_each_built_in_synthesis_network_has_the_needed_strides(name):
    model = pretrained(name, None, 2, 0)
    synthesis.check_levels(model)
    levels = synthesis.levels_of(model, torch.rand(1, 3, 64, 64))
    assert tuple(64 // level.shape[2] for level in levels) == synthesis.STRIDES


@pytest.mark.parametrize(
    ("make", "chosen"),
    [
        (lambda: timm.create_model("efficientnet_b0"), (SECOND_JUDGE, PARTNER)),
        (torchvision.models.efficientnet_b0, (SECOND_JUDGE, PARTNER)),
        (torchvision.models.densenet121, (JUDGE, SECOND_PARTNER)),
        # Its timm class is EfficientNet.
        (lambda: timm.create_model("mnasnet_050"), (JUDGE, PARTNER)),
        (lambda: torch.flatten, (JUDGE, PARTNER)),
    ],
)
def test_no_model_is_tested_on_conflicts_synthesised_with_its_architecture(make, chosen):
    names = [architecture_of(make())]
    assert judges.choose(names, Model(), Model()) == chosen


@pytest.mark.parametrize(
    ("name", "network", "is_related"),
    [
        ("MobileNetV3", JUDGE, True),
        ("efficientnet_b3.ra2_in1k", SECOND_JUDGE, True),
        ("ResNet", "resnet50.a1_in1k", True),
        ("densenet201", PARTNER, True),
        ("resnext50_32x4d", SECOND_PARTNER, True),
        ("mobilenet_v2", "mobilenetv2_100.ra_in1k", True),
        ("results/platform.onnx", "tf_mixnet_s.in1k", False),
        ("resnet34", JUDGE, False),
        ("resnet34", PARTNER, False),
    ],
)
def test_a_synthesis_networks_family_gets_a_warning(name, network, is_related):
    assert len(judges.same_family_warnings([name], [network])) == is_related


def test_the_fallback_partner_is_not_under_test_either():
    assert judges.choose(["densenet201", "resnet18"], Model(), Model())[1] == "resnet50.a1_in1k"


@pytest.mark.parametrize("name", ["coatnet_nano_rw_224.sw_in1k", "convnext_atto.d2_in1k"])
def test_a_network_of_one_size_or_without_fine_levels_cannot_synthesise(name):
    with pytest.raises(UserError, match="cannot synthesise"):
        synthesis.check_levels(pretrained(name, None, 2, 0))


def test_local_weights_of_the_partner_are_used(tmp_path):
    state = timm.create_model(PARTNER).state_dict()
    torch.save(state, tmp_path / "partner.pt")
    partner = SynthesisNetworks(["densenet201"], (None, tmp_path / "partner.pt")).open(CPU).partner
    assert partner.net.features.conv0.weight.equal(state["features.conv0.weight"])
