"""The fast augmentation, compared with torchvision's."""

import itertools
from collections import Counter
from random import Random

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import stats
from support import picture
from torchvision import transforms
from torchvision.transforms import functional

from shapebias.data.io.images import decode, encode
from shapebias.data.loading.batches import Batch
from shapebias.data.transforms import augment
from shapebias.data.transforms.colour import NO_JITTER, Jitter, recolour
from shapebias.data.transforms.colour_cpu import recolour_one
from shapebias.data.transforms.tensors import decode_and_squash, pixels_of, stack, tensor_map
from shapebias.spec.specs import AugmentationSpec

DICE = AugmentationSpec(color_jitter=0.25, rotation=45, min_crop=0.33, plain_crop=True)
ADJUST = [
    getattr(functional, f"adjust_{n}") for n in ("brightness", "contrast", "saturation", "hue")
]


def jittered(image, jitter):
    for step in jitter.order:
        image = ADJUST[step](image, jitter.changes[step] + (step != 3))
    return image


def test_every_order_of_colour_steps_matches_torchvision_alone_and_in_one_batch():
    orders = list(itertools.permutations(range(4)))
    jitters = [Jitter(o, Jitter.draw(0.25, Random(n)).changes) for n, o in enumerate(orders)]
    images = stack(picture(n, (32, 32)) for n in range(24))
    images[:, :, 0, :3] = torch.tensor([0, 128, 255], dtype=torch.uint8)  # Greys have no hue.
    together = Batch(images, torch.zeros(24), torch.zeros(24), (images, jitters)).to(images.device)
    for image, jitter, batched in zip(images, jitters, together.images, strict=True):
        expected = 255 * jittered(image / 255, jitter)
        alone = recolour(image[None], image[None], [jitter])[0]
        assert (alone - expected).abs().max() < 0.6
        assert (255 * batched - expected).abs().max() < 0.6
        # Both of these round after each step, and ours has a smaller error than the paper's.
        ours = (recolour_one(image, image, jitter) - expected).abs()
        papers = (pixels_of(jittered(functional.to_pil_image(image), jitter)) - expected).abs()
        assert ours.max() <= min(5, papers.max())
        assert ours.mean() < min(1, papers.mean())
    assert torch.equal(recolour(images, images, [NO_JITTER] * 24), images)


def reference_augmentation(image, choices, size):
    image = jittered(pixels_of(image) / 255, choices.jitter)
    image = functional.to_pil_image((image * 255).round().byte())
    image = functional.hflip(image) if choices.flip else image
    left, top, right, bottom = choices.box
    if choices.geometry == augment.ROTATION:
        image = functional.rotate(image, choices.angle)
    return functional.resized_crop(image, top, left, bottom - top, right - left, [size, size])


@pytest.mark.parametrize("shape", [(200, 150), (50, 90)])
def test_geometry_before_colour_gives_the_papers_image(shape):
    image = picture(0, shape)
    # This makes a crop's mean differ from the image's.
    image.paste("white", (0, 0, shape[0] // 3, shape[1]))
    seen = set()
    for seed in range(40):
        choices = augment.choose(shape, "base", DICE, 64, Random(seed))
        pixels, thumbnail, jitter = augment.apply_geometry(encode(image, "png"), choices, 64)
        ours = recolour(pixels[None], thumbnail[None], [jitter])[0].int()
        assert (recolour_one(pixels, thumbnail, jitter) - ours).abs().max() <= 5
        expected = pixels_of(reference_augmentation(image, choices, 64))
        assert (ours - expected).abs().float().mean() < 1.5, choices
        if choices.geometry in (augment.PLAIN_CROP, augment.ROTATION):
            assert (ours - expected).abs().max() <= 2
        seen.add(choices.geometry)
    assert len(seen) == 4


def test_a_large_jpeg_is_decoded_small_except_for_plain_crops():
    noise = np.random.default_rng(0).normal(0, 20, (1200, 1600, 3))
    image = Image.fromarray(
        (np.asarray(picture(0, (1600, 1200))) + noise).clip(0, 255).astype("u1")
    )
    data, recipe = encode(image, "jpeg"), DICE.model_copy(update={"color_jitter": 0})
    assert decode(data, at_least=128).size == (200, 150)
    full = pixels_of(decode(data).resize((64, 64), Image.Resampling.BILINEAR))
    assert (decode_and_squash(data, 64).int() - full).abs().max() <= 3
    for seed in range(12):
        choices = augment.choose(image.size, "base", recipe, 64, Random(seed))
        expected = pixels_of(reference_augmentation(decode(data), choices, 64))
        gap = (
            (augment.apply_geometry(data, choices, 64).pixels.int() - expected).abs().float().mean()
        )
        assert gap <= (0 if choices.geometry in (augment.PLAIN_CROP, augment.ROTATION) else 1.5)


@pytest.mark.parametrize("shape", [(64, 64), (200, 150)])
def test_resizing_keeps_the_channels_last_so_that_nothing_transposes_them_back(shape):
    assert decode_and_squash(encode(picture(0, shape), "png"), 64).stride() == (1, 3 * 64, 3)


def test_random_choices_follow_the_papers_distribution():
    drawn = [augment.choose((500, 375), "base", DICE, 224, Random(n)) for n in range(4000)]
    for values, kinds in (
        ([c.geometry for c in drawn], 4),
        ([c.flip for c in drawn], 2),
        ([c.jitter.order for c in drawn], 24),
    ):
        assert len(Counter(values)) == kinds
        assert stats.chisquare(list(Counter(values).values())).pvalue > 0.001
    uniform = [([c.jitter.changes[step] for c in drawn], -0.25, 0.5) for step in range(4)]
    uniform.append(([c.angle for c in drawn if c.geometry == augment.ROTATION], -45, 90))
    uniform.append(([c.box[0] for c in drawn if c.geometry == augment.PLAIN_CROP], 0, 276))
    for values, start, width in uniform:
        assert stats.kstest(values, stats.uniform(start, width).cdf).pvalue > 0.001
    torch.manual_seed(0)
    draw = transforms.RandomResizedCrop.get_params
    theirs = np.array(
        [draw(Image.new("L", (500, 375)), (0.33, 1), (3 / 4, 4 / 3)) for _ in range(1000)]
    )
    left, top, right, bottom = np.array([c.box for c in drawn if c.geometry == "resized crop"]).T
    for ours, reference in zip((top, left, bottom - top, right - left), theirs.T, strict=True):
        assert stats.ks_2samp(ours, reference).pvalue > 0.001


def test_stylized_images_are_uncropped_or_cropped_to_half_or_more():
    drawn = [augment.choose((224, 224), "stylized", DICE, 224, Random(n)) for n in range(500)]
    assert {c.geometry for c in drawn} == {augment.UNCROPPED, augment.RESIZED_CROP}
    areas = [(c.box[2] - c.box[0]) * (c.box[3] - c.box[1]) / 224**2 for c in drawn]
    assert min(areas) == pytest.approx(0.5, abs=0.02)


def test_workers_use_one_thread_each_and_the_caller_keeps_its_own():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        assert set(tensor_map(lambda _: torch.get_num_threads(), range(4))) == {1}
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)


def test_jitter_draws_what_the_standard_library_would():
    """Finished and resumed runs are reproducible only if these exact numbers stay the same."""
    for seed in range(300):
        ours, plain = Random(seed), Random(seed)
        changes = tuple(plain.uniform(-0.3, 0.3) for _ in range(4))
        assert Jitter.draw(0.3, ours) == (tuple(plain.sample(range(4), 4)), changes)
        assert ours.random() == plain.random()
