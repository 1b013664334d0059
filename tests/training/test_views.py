"""These tests check what each training view does to an image, and that it works on any device."""

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from shapebias.training.regimes.view_mix import apply_mix
from shapebias.training.regimes.views.basic import Greyscale, RandomConvolution
from shapebias.training.regimes.views.drawings import FlatColour, Outline
from shapebias.training.regimes.views.shifts import SHIFTS

RADIUS = torch.hypot(*torch.meshgrid(*[torch.arange(128.0) - 64] * 2, indexing="ij"))


def grainy_discs(grain=0.1):
    torch.manual_seed(0)
    return torch.where(RADIUS < 36, 0.8, 0.2) + grain * torch.rand(8, 3, 128, 128)


def test_an_outline_lies_on_the_edge():
    strokes = 1 - Outline(None, None)(grainy_discs(0.02))
    on_edge = (RADIUS - 36).abs() < 2.5
    assert strokes[..., on_edge].mean() > 0.15
    assert strokes[..., on_edge].sum() > 0.7 * strokes.sum()


def test_flat_colours_separate_the_object_from_a_background_that_is_often_white():
    images = grainy_discs()
    flat = FlatColour(None, None)(images)
    inside, outside = flat[..., RADIUS < 25].median(dim=2).values, flat[..., RADIUS > 50]
    assert (inside - outside.median(dim=2).values).abs().amax(dim=1).min() > 0.03
    assert 3 <= (outside.flatten(1).median(dim=1).values > 0.95).sum() <= 7


def test_a_batch_holds_each_view_at_its_share():
    mix = [(lambda images, n=n: images + n, share) for n, share in enumerate((0.5, 0.3, 0.2))]
    torch.manual_seed(0)
    counts = torch.stack([apply_mix(mix, torch.zeros(8).long()).bincount() for _ in range(200)])
    assert (counts - torch.tensor([4, 2.4, 1.6])).abs().max() < 1
    assert counts.float().mean(dim=0).tolist() == pytest.approx([4, 2.4, 1.6], abs=0.1)


VIEWS = [kind(None, None) for kind in (Greyscale, RandomConvolution, Outline, FlatColour)]


@pytest.mark.parametrize("view", [*VIEWS, *SHIFTS])
def test_a_blank_image_stays_in_range(view):
    made = view(torch.ones(2, 3, 33, 33))
    assert made.shape == (2, 3, 33, 33)
    assert 0 <= made.min() <= made.max() <= 1


@pytest.mark.parametrize("view", [*VIEWS, *SHIFTS])
def test_a_view_stays_on_its_device_and_never_synchronises(view):
    """Run a view on fake tensors, which raise an error if mixed with CPU tensors or read."""
    with FakeTensorMode():
        assert view(torch.empty(2, 3, 32, 32, device="meta")).device.type == "meta"
