"""The estimate of a shift finds what was planted, and nothing where nothing was."""

import pytest
import torch
from support import discs

from shapebias.data.shortcuts.shifts import estimate_shift
from shapebias.data.transforms.edits import ColourMap, Edit
from shapebias.data.transforms.tensors import to_bytes

CAST = ColourMap(torch.diag(torch.tensor([1.0, 0.7, 0.5])), torch.tensor([0.0, 0.1, 0.2]))


@pytest.mark.parametrize(
    "planted",
    [Edit(), Edit(colours=CAST), Edit(coarseness=4), Edit(1.7), Edit(0.6), Edit(1.4, 1, CAST)],
    ids=str,
)
def test_a_planted_edit_is_found(planted):
    target = to_bytes(planted(discs(1), (48, 48)))
    found, is_whole = estimate_shift(to_bytes(discs(0)), target, (48, 48))
    assert (found.zoom, bool(found.colours)) == (planted.zoom, bool(planted.colours))
    if planted.zoom >= 1:  # Enlarging these few pixels again blurs them.
        assert (found.coarseness, is_whole) == (planted.coarseness, True)
    if planted.colours:
        assert (found(discs(0)) - planted(discs(0))).abs().mean() < 0.02


def test_a_sharper_target_is_found():
    source, target = to_bytes(Edit(coarseness=4)(discs(0), (48, 48))), to_bytes(discs(1))
    assert estimate_shift(source, target, (48, 48)).edit == Edit(coarseness=0.25)


def test_other_content_is_not_taken_for_a_whole_shift():
    stripes = discs(1)
    stripes[:, :, ::8] = 1
    assert not estimate_shift(to_bytes(discs(0)), to_bytes(stripes), (48, 48)).is_whole


@pytest.mark.parametrize("shape", [(8, 8), (5, 40)])
def test_blank_images_of_any_shape_have_no_shift(shape):
    blank = torch.zeros(3, 3, *shape, dtype=torch.uint8)
    assert estimate_shift(blank, blank, shape).edit == Edit()


@pytest.mark.parametrize("zoom", [0.5, 0.7, 1.4, 2])
def test_a_zoom_scales_about_the_centre(zoom):
    before, after = (images[:, 0, 48] > 0.5 for images in (discs(0), Edit(zoom)(discs(0))))
    assert after.sum() / before.sum() == pytest.approx(zoom, rel=0.06)


def test_a_colour_map_is_undone_by_its_inverse_also_for_grey_images():
    assert (CAST.inverse()(CAST(discs(0))) - discs(0)).abs().max() < 1e-5
    grey = discs(0)[:, :1].expand(-1, 3, -1, -1)
    assert (ColourMap.between(grey, 0.5 * grey)(grey) - 0.5 * grey).abs().max() < 0.01
