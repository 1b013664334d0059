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
    fit = Familiarity.fit(*features(60), features(20)[0])
    for count in (3, 30):
        fit = fit.with_site(*at_a_site(count), torch.arange(count))
    fit.write(tmp_path)
    torch.testing.assert_close(Familiarity.read(tmp_path), fit)
    (tmp_path / "model.safetensors").write_text("others")
    assert Familiarity.read(tmp_path) is None
    (tmp_path / FILE).write_text("cut off")
    assert Familiarity.read(tmp_path) is None


def at_a_site(count, classes=(0, 1, 2)):
    layers, labels = features(count, classes)
    return [layers[0] - 2 * torch.arange(8).remainder(2), layers[1] + 3], labels


@pytest.mark.parametrize("groups", [torch.arange(40), torch.arange(40) // 20])
def test_a_site_that_was_trained_on_is_familiar_and_its_other_classes_are_not(groups):
    sources = [Familiarity.fit(*features(200), features(100)[0]) for _ in range(20)]
    adapted = [fit.with_site(*at_a_site(40), groups) for fit in sources]

    def flagged(fits, draw, classes=(0, 1, 2)):
        return torch.cat([fit.is_unfamiliar(draw(100, classes)[0]) for fit in fits]).float().mean()

    assert flagged(sources, at_a_site) > 0.9
    assert 0.01 < flagged(adapted, at_a_site) < 0.08
    assert flagged(adapted, features) < 0.08
    assert flagged(adapted, at_a_site, (3,)) > 0.9


@pytest.mark.parametrize("count", [1, 3])
def test_a_site_of_very_few_images_does_not_make_everything_familiar(count):
    fit = Familiarity.fit(*features(200), features(100)[0])
    fit = fit.with_site(*at_a_site(count), torch.arange(count))
    assert fit.is_unfamiliar(at_a_site(100, (3,))[0]).float().mean() > 0.9
