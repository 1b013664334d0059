"""Batched augmentation on a device, compared with loading image by image."""

import numpy as np
import pytest
import torch
from support import picture
from torch._subclasses.fake_tensor import FakeTensorMode

from shapebias.common.hashing import derive_seed, seeds_under
from shapebias.data.io.images import encode
from shapebias.data.loading import loader
from shapebias.data.loading.batches import Example, Subset
from shapebias.data.loading.loader import BatchLoader
from shapebias.data.splits.partition import Sample
from shapebias.data.transforms import batch_augment
from shapebias.data.transforms.framing import Framing
from shapebias.spec.constants import DEVICE, HOST, STREAM
from shapebias.training.checkup import trial_spec

CPU = torch.device("cpu")
SPEC = trial_spec("resnet18", 32, 16, "float32")
SHAPES = [(56, 48), (33, 90), (20, 25), (31, 64), (300, 200), (128, 129)]


@pytest.fixture(scope="module")
def subset():
    shapes = {str(n): SHAPES[n % len(SHAPES)] for n in range(48)}
    shards = {
        "base": {key: encode(picture(key, shape), "png") for key, shape in shapes.items()},
        "stylized": {key: encode(picture((key, 1), (32, 32)), "png") for key in shapes},
    }
    samples = [
        Sample(k, "", "ab"[int(k) % 2], "", "", "", "", *shape) for k, shape in shapes.items()
    ]
    examples = [Example(domain, sample) for domain in shards for sample in samples]
    return Subset(examples, ["a", "b"], shards, Framing(32))


@pytest.mark.parametrize("place", [DEVICE, HOST])
@pytest.mark.parametrize(
    "recipe", [{}, {"color_jitter": 0}, {"plain_crop": False, "rotation": 0}], ids=str
)
def test_batched_augmentation_matches_streaming(subset, place, recipe):
    augmentation = SPEC.augmentation.model_copy(update=recipe)
    spec = SPEC.model_copy(update={"augmentation": augmentation})
    kept, streamed = (BatchLoader(spec, subset, subset, CPU, each) for each in (place, STREAM))
    assert kept.place == place
    batches = subset.epoch(0, 2, 19)
    for ours, plain in zip(kept.training(batches, 2), streamed.training(batches, 2), strict=True):
        errors = 255 * (ours.to(CPU).images - plain.to(CPU).images).abs()
        assert errors.mean(dim=(1, 2, 3)).max() < 2.5
        for part in ("labels", "domains", "places"):
            assert torch.equal(getattr(ours, part), getattr(plain, part))


@pytest.mark.parametrize("problem", ["mirrored", "raises"])
def test_batched_augmentation_is_not_used_if_it_fails_its_check(subset, monkeypatch, problem):
    right = batch_augment.augment_batch
    wrong = {"mirrored": lambda *given: right(*given).flip(3), "raises": lambda *_: 1 / 0}
    monkeypatch.setattr(batch_augment, "augment_batch", wrong[problem])
    made = BatchLoader(SPEC, subset, subset, CPU, DEVICE)
    assert made.place == STREAM
    assert {"mirrored": "were off by", "raises": "division by zero"}[problem] in made.reason


@pytest.mark.parametrize(
    ("gigabytes", "gpu", "job", "concurrent_runs", "place"),
    [(7, 40, 16, 1, DEVICE), (7, 40, 64, 4, HOST), (46, 80, 128, 1, HOST), (46, 80, 16, 1, STREAM)],
)
def test_available_memory_decides_where_images_are_kept(
    monkeypatch, gigabytes, gpu, job, concurrent_runs, place
):
    monkeypatch.setattr(loader, "device_memory", lambda _: gpu * 1e9)
    monkeypatch.setattr(loader, "host_memory", lambda: job * 1e9)
    chosen, reason = loader.choose_place(
        gigabytes * 1e9, "auto", torch.device("cuda"), concurrent_runs
    )
    assert (chosen, f"{gigabytes}.0 GB" in reason) == (place, True)


def test_batched_augmentation_stays_on_the_device_and_never_synchronises(subset):
    """Fake tensors raise an error if devices are mixed, or if their values are read."""
    kept = BatchLoader(SPEC, subset, subset, CPU, DEVICE)
    _, parameters = kept.draw(subset.examples[:48], 1)
    assert 0 < parameters.resized < 48
    with FakeTensorMode():
        pixels, parameters = torch.utils._pytree.tree_map_only(
            torch.Tensor,
            lambda t: torch.empty(t.shape, dtype=t.dtype, device="meta"),
            (kept.pixels, parameters),
        )
        images = batch_augment.augment_batch(pixels, parameters, 32)
    assert (images.shape, images.dtype, images.device.type) == (
        (48, 3, 32, 32),
        torch.uint8,
        "meta",
    )


def test_seeds_under_equals_derive_seed():
    for name in ("a", 'é"\\', *map(str, np.arange(20))):
        assert seeds_under(0, "augment", 10)(name) == derive_seed(0, "augment", 10, name)
