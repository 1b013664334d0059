"""These tests check that an image size is refused if a network's patches would leave pixels out."""

import pytest
import timm

from shapebias.common.errors import UserError
from shapebias.models import classifier


def test_a_size_that_the_patches_do_not_divide_is_refused():
    model = classifier.pretrained("vit_small_patch14_dinov2.lvd142m", None, 2, 0)
    with pytest.raises(UserError, match=r"8 px.* 56 or 70"):
        classifier.check_runs(model, 64)
    classifier.check_runs(model, 70)


@pytest.mark.parametrize(
    ("name", "options"), [("resnet18", {}), ("test_vit", {"dynamic_img_pad": True})]
)
def test_a_network_that_pads_takes_any_size(name, options):
    assert classifier.check_patches(timm.create_model(name, **options), 65, "") is None
