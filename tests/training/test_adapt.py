"""What each of the losses of `adapt` does to a student, and which images get the edit."""

from types import SimpleNamespace

import pytest
import torch

from shapebias.data.loading.batches import NO_LABEL, Batch, Example
from shapebias.data.transforms.edits import ColourMap, Edit
from shapebias.training.frozen.teacher import Teaching
from shapebias.training.regimes import adapt

# A batch has two source images, then four target images, of which the last has a label.
LABELS = torch.tensor([0, 1, NO_LABEL, NO_LABEL, NO_LABEL, 1])
TAUGHT = torch.tensor([[0, 0], [0, 0], [0.9, 0.1], [0.2, 0.8], [0.3, 0.7], [0, 1]])
BATCH = Batch(
    torch.ones(6, 3, 4, 4), LABELS, torch.tensor([0, 0, 1, 1, 1, 1]), None, torch.arange(6)
)
BLACK = Edit(colours=ColourMap(torch.zeros(3, 3), torch.zeros(3)))


@pytest.fixture
def regime_with(monkeypatch):
    def make(trust, anchor=5):
        torch.manual_seed(0)
        monkeypatch.setattr(adapt, "edits_to_sites", lambda run: [BLACK])
        run = SimpleNamespace(
            spec=SimpleNamespace(anchor=anchor, views=[("photo", 1)]),
            model=SimpleNamespace(width=8),
            train=SimpleNamespace(examples=[Example(d, None) for d in ["base"] * 2 + ["x"] * 4]),
            teaching=Teaching(torch.randn(6, 5), TAUGHT, torch.tensor([0, 0, *[trust] * 3, 1.0])),
            style_source=None,
        )
        (regime := adapt.Adapt()).before_training(run)
        return regime

    return make


def minimised(regime, logits):
    """Return the logits and the features after the regime's loss alone has been minimised."""
    logits, features = logits.clone().requires_grad_(), torch.randn(6, 8, requires_grad=True)
    optimizer = torch.optim.Adam([logits, features], 0.1)
    for _ in range(150):
        optimizer.zero_grad()
        regime.batch_loss(BATCH, logits, features)[0].backward()
        optimizer.step()
    return logits.detach(), features.detach()


def test_the_student_learns_a_trusted_teachers_predictions_and_features(regime_with):
    logits, features = minimised(regime := regime_with(trust=1), torch.zeros(6, 2))
    assert torch.allclose(logits.softmax(dim=1)[2:5], TAUGHT[2:5], atol=0.01)
    assert not logits[[0, 1, 5]].any()  # These have labels, which the loop's own loss teaches.
    assert (
        torch.cosine_similarity(regime.projection(features), regime.teaching.features).min() > 0.99
    )


def test_without_trust_the_student_sharpens_its_own_predictions_and_keeps_both_classes(regime_with):
    start = torch.tensor([[0, 0], [0, 0], [1, 0], [9, 0], [9, 0], [0, 0.0]])
    logits, _ = minimised(regime_with(trust=0), start)
    assert logits.argmax(dim=1)[2:5].tolist() == [1, 0, 0]
    assert logits.softmax(dim=1)[2:5].amax(dim=1).min() > 0.9


def test_the_loss_adds_up_and_needs_no_unlabelled_image(regime_with):
    regime, logits, features = regime_with(trust=1, anchor=3), torch.zeros(6, 2), torch.ones(6, 8)
    loss, means = regime.batch_loss(BATCH, logits, features)
    assert means["target_loss"].item() == pytest.approx(torch.tensor(2).log().item())
    assert loss == means["target_loss"] + 3 * means["anchor_distance"]
    assert means[adapt.AGREEMENT] == 25
    loss, _ = regime.batch_loss(BATCH._replace(labels=LABELS.clamp_min(0)), logits, features)
    assert loss == 3 * means["anchor_distance"]


def test_half_of_the_source_images_are_edited_and_no_target_image(regime_with):
    brightness = regime_with(trust=1).prepare_batch(BATCH, 0).images.mean(dim=(1, 2, 3))
    assert (sorted(brightness[:2].tolist()), brightness[2:].min()) == ([0, 1], 1)
