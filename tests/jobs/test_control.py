"""These tests check the control images, which are cropped like the stylized test images."""

import contextlib

import torch
from support import read_csv

from shapebias.data.io.images import decode, encode
from shapebias.data.io.shards import Shards
from shapebias.data.transforms.tensors import pixels_of
from shapebias.evaluation.probes import separability
from shapebias.models.trained import load
from shapebias.spec import records
from shapebias.style.crops import crop_content


def test_the_control_is_the_same_crop_that_was_stylized(finished_once):
    with contextlib.chdir(finished_once.folder):
        (selection,) = finished_once.graph().cell_jobs[0].selections
        control, shards = (
            read_csv(selection.folder / records.CONTROL),
            Shards(selection.photos.entries),
        )
        crops = torch.stack([pixels_of(crop_content(shards[path], 32)) for path in control.path])
        probabilities = load(selection.winner().folder)(crops / 255).softmax(dim=1)
    stored = torch.tensor(control.confidence.astype(float).tolist())
    assert torch.allclose(probabilities.amax(dim=1), stored, atol=2e-6)


def test_separability_crops_the_originals_like_their_stylized_versions(finished, monkeypatch):
    seen, original = [], separability.separability

    def spy(model, train, test):
        batch = next(test.in_order(len(test.examples), torch.device("cpu")))
        seen.append((batch.images[batch.domains == 0], test.examples))
        return original(model, train, test)

    monkeypatch.setattr(separability, "separability", spy)
    finished.change(probes=["separability"], grid={"regimes": ["base"]}).work()
    ((images, examples),) = seen
    for image, (_, sample, _) in zip(images, examples, strict=False):
        crop = crop_content((finished.folder / "photos" / sample.path).read_bytes(), 32)
        assert torch.equal(image, pixels_of(decode(encode(crop, "jpeg"))))
