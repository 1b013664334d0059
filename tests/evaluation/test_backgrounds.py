"""The background cue and the heat maps, on models whose cue is known."""

import cues as rendered
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from scipy import ndimage

from shapebias.data.splits.partition import Sample
from shapebias.data.transforms.tensors import stack
from shapebias.evaluation.probes.cues import heat_maps
from shapebias.evaluation.probes.cues.backgrounds import parted
from shapebias.evaluation.probes.cues.evidence import prediction_rows
from shapebias.evaluation.probes.cues.isolation import single_cue_images
from shapebias.evaluation.probes.cues.verdict import verdict_of
from shapebias.evaluation.probes.probe import ProbeInputs, measures_of


def scene(number):
    """Return a light oval that stands on black in one class, and lies on grey in the other."""
    random, label = np.random.default_rng(number), number % 2
    mask = rendered.oval(random, lying=label)
    pixels = np.where(mask, random.uniform(200, 255, mask.shape), 90 * label)
    return Image.fromarray(pixels.astype(np.uint8)).convert("RGB"), mask


@pytest.fixture(scope="module")
def stimuli():
    samples = [Sample(str(n), str(n), "ab"[n % 2], "", "", "") for n in range(48)]
    groups = {sample.id: sample.id for sample in samples}
    inputs = ProbeInputs(samples, groups, lambda sample: scene(int(sample.id))[0], 0)
    items, images = zip(*single_cue_images(inputs), strict=True)
    return items, stack(images).float().mean(dim=1)


def by_corner(grey):
    return grey[:, 0, 0] > 45


def by_outline(grey):
    return (grey[:, 32] > 150).sum(dim=1) > (grey[:, :, 32] > 150).sum(dim=1)


def measures(stimuli, model):
    rows = prediction_rows(stimuli[0], np.eye(2)[model(stimuli[1]).long()], "ab")
    return measures_of("cues", {0: pd.DataFrame(rows)}, {})


def kept(found, cue):
    return found[f"{cue} alone", "kept"].estimate().value


def test_a_model_that_reads_the_background_gets_that_verdict_and_no_credit_for_shape(stimuli):
    found = measures(stimuli, by_corner)
    assert verdict_of(found).name == "background"
    assert (kept(found, "background"), kept(found, "shape")) == pytest.approx((1, 0))


def test_a_model_that_reads_the_outline_ignores_a_telling_background(stimuli):
    found = measures(stimuli, by_outline)
    assert verdict_of(found).name == "shape"
    assert found["swapped background", "follows_background"].estimate().value == 0
    assert (kept(found, "background"), kept(found, "shape")) == pytest.approx((0, 1), abs=0.1)


def test_a_model_that_gives_every_pasted_image_one_class_does_not_follow_it(stimuli):
    is_clean = torch.tensor([item.condition == "clean" for item in stimuli[0]])
    found = measures(stimuli, lambda grey: by_outline(grey) & is_clean)
    assert verdict_of(found).name != "background"


def test_a_plain_backdrop_is_found_up_to_the_object_and_leaves_no_silhouette():
    image, mask = scene(0)
    found = parted(image)
    assert ((found.mask > 127) != ~mask)[6:-6, 6:-6].mean() < 0.01
    assert np.asarray(found.background)[24:40, 24:40].max() < 10


def test_a_heat_map_marks_the_part_that_the_model_reads():
    def model(images):
        return images[:, 0, :10, 50:].mean(dim=(1, 2))[:, None] * torch.tensor([1.0, -1]), None

    image = torch.zeros(3, 60, 60)
    image[:, :10, 50:] = 1
    heat = heat_maps.heat_map(model, image)
    assert np.argmax(np.array(heat.split(), float)) == heat_maps.CELLS - 1
    shown = np.asarray(heat_maps.overlaid(Image.new("RGB", (60, 60)), heat))[..., 0]
    assert shown[2, 57] > 100 > shown[57, 2]


def test_a_faint_object_or_a_plain_close_up_is_not_taken_for_background():
    faint = ndimage.gaussian_filter(100 + 20.0 * scene(0)[1], 3)
    for grey in (faint, 0 * faint + 90):
        mask = parted(Image.fromarray(grey.astype(np.uint8)).convert("RGB")).mask
        assert mask[8:-8, 8:-8].max() == 0
