"""These tests check the threshold beyond which an image's features count as unfamiliar."""

import pytest
import torch

from shapebias.models.familiarity import FILE, Familiarity

CENTRES = 2 * torch.randn(4, 32, generator=torch.Generator().manual_seed(0))


def features(count, classes=(0, 1, 2)):
    labels = torch.tensor(classes).repeat(count)[:count]
    return [1 + torch.randn(count, 8), CENTRES[labels] + torch.randn(count, 32)], labels


@pytest.mark.parametrize("validation_images", [6, 100])
def test_about_one_new_image_in_twenty_is_flagged_and_another_class_nearly_always(
    validation_images,
):
    torch.manual_seed(0)
    fits = [Familiarity.fit(*features(60), features(validation_images)[0]) for _ in range(30)]
    own, other = (
        torch.cat([fit.is_unfamiliar(features(100, classes)[0]) for fit in fits]).float().mean()
        for classes in ((0, 1, 2), (3,))
    )
    assert 0.02 < own < 0.08
    assert other > 0.9


def test_a_stored_record_counts_only_for_its_own_weights(tmp_path):
    (tmp_path / "model.safetensors").write_text("weights")
    (fit := Familiarity.fit(*features(60), features(20)[0])).write(tmp_path)
    assert Familiarity.read(tmp_path).threshold == fit.threshold
    (tmp_path / "model.safetensors").write_text("others")
    assert Familiarity.read(tmp_path) is None
    (tmp_path / FILE).write_text("cut off")
    assert Familiarity.read(tmp_path) is None
