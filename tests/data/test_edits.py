"""The estimate of an edit finds what was planted, and nothing where nothing was."""

import pytest
import torch
from torch.nn.functional import avg_pool2d

from shapebias.data.transforms.edits import ColourMap, Edit, estimate_edit

CAST = ColourMap(torch.diag(torch.tensor([1.0, 0.7, 0.5])), torch.tensor([0.0, 0.1, 0.2]))


def discs(seed):
    """Return 24 images of a grainy disc on a grainy ground."""
    generator, side = torch.Generator().manual_seed(seed), torch.linspace(-1, 1, 48)
    radii = 0.35 + 0.08 * torch.rand(24, 1, 1, 1, generator=generator)
    inside = side[:, None] ** 2 + side**2 < radii**2
    return 0.15 + 0.5 * inside + 0.2 * torch.rand(24, 3, 48, 48, generator=generator)


def embed(images):
    grain = images.diff().abs().mean(dim=(2, 3))
    return torch.cat([avg_pool2d(images, 6).flatten(1), 30 * grain], dim=1)


@pytest.mark.parametrize(
    "planted", [Edit(), Edit(colours=CAST), Edit(coarseness=4), Edit(zoom=1.7)]
)
def test_a_planted_edit_is_found(planted):
    found, closed = estimate_edit(discs(0), planted(discs(1)), embed)
    assert found.zoom == planted.zoom
    assert (closed > 0.8) == (planted != Edit())
    if planted.zoom == 1:
        assert (found.coarseness > 1) == (planted.coarseness > 1)
    if planted.colours:
        assert (found(discs(0)) - planted(discs(0))).abs().mean() < 0.02


@pytest.mark.parametrize("zoom", [0.5, 0.7, 1.4, 2])
def test_a_zoom_scales_about_the_centre(zoom):
    before, after = (images[:, 0, 12:36, :] > 0.5 for images in (discs(0), Edit(zoom)(discs(0))))
    widths = [rows[:, 11, 5:43].sum() / 24 for rows in (before, after)]
    assert after.shape == before.shape
    assert widths[1] / widths[0] == pytest.approx(zoom, rel=0.12)


def test_the_colours_of_grey_images_can_be_mapped():
    grey = discs(0)[:, :1].expand(-1, 3, -1, -1)
    assert (ColourMap.between(grey, 0.5 * grey)(grey) - 0.5 * grey).abs().max() < 0.01
