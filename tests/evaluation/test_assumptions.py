"""A wrong assumption about a model stops an audit, and a poor model does not."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from shapebias.data.io.images import encode
from shapebias.data.splits.partition import Sample
from shapebias.evaluation import assumptions
from shapebias.models.given.functions import of_callable
from shapebias.models.given.row import GivenClassifier
from shapebias.models.preprocessing import BYTES, IMAGENET, Normalisation
from shapebias.spec.config.given import InputOptions

CPU = torch.device("cpu")
COLOURS = torch.tensor(np.random.default_rng(0).uniform(0.1, 0.9, (12, 3)), dtype=torch.float32)


def by_colour(normalisation=lambda images: images, order=range(12)):
    """Return a model that predicts the class whose colour is nearest, after this normalisation."""
    means = normalisation(COLOURS[list(order), :, None, None]).flatten(1)
    first = torch.nn.Conv2d(3, 3, 1, bias=False)
    torch.nn.init.dirac_(first.weight)
    return lambda images: -torch.cdist(first(images).mean(dim=(2, 3)), means)


def check(network, names="abcdefghijkl", count=8, **options):
    """Return a model's accuracy on plain colours, or raise the error that the checks find."""
    files = {}
    for name, colour in zip(names, COLOURS, strict=False):
        data = encode(Image.new("RGB", (16, 16), tuple((255 * colour).int().tolist())), "png")
        files |= {
            Sample(f"{name}/{n}", f"{name}/{n}", name, "", "", ""): data for n in range(count)
        }
    listed, model = options.pop("classes", None), of_callable("net", network)
    changed = model.preprocessing.with_options(InputOptions(size=16, **options))
    given = GivenClassifier(replace(model, preprocessing=changed), names, listed, CPU)

    def load(samples):
        return {sample.path: files[sample] for sample in samples}

    assumptions.settle_single_output(given, list(files), load)
    found = assumptions.top_outputs(given.model, map(changed.framing, files.values()), CPU)
    tops = dict(zip(files, found, strict=True))
    assert list(assumptions.check_assumptions(given, tops, load)) == [] or listed
    return np.mean([top in given.classes.outputs[sample.label] for sample, top in tops.items()])


@pytest.mark.parametrize(
    ("network", "names"),
    [
        (by_colour(order=[1, 0, *range(2, 12)]), "abcdefghijkl"),
        (by_colour(order=np.roll(range(12), 5)), "abcdefghijkl"),
        (by_colour(), [str(number) for number in range(12)]),
        (by_colour(), "aBcDeFgHiJkL"),
        (by_colour(BYTES), "abcdefghijkl"),
        (by_colour(IMAGENET), "abcdefghijkl"),
        (by_colour(Normalisation((0.408, 0.458, 0.485), BYTES.std, "bgr")), "abcdefghijkl"),
        (by_colour(BYTES), [str(number) for number in range(12)]),
    ],
    ids=["swap", "shuffle", "numbers", "case", "bytes", "imagenet", "caffe", "bytes and numbers"],
)
def test_the_advice_repairs_a_wrong_assumption_and_the_assumption_can_be_kept(network, names):
    with pytest.raises(assumptions.WrongAssumption) as wrong:
        check(network, names)
    assert check(network, names, **wrong.value.better) == 1
    kept = {"mean": (0, 0, 0), "std": (1, 1, 1), "channels": "rgb", "framing": "squash"}
    assert check(network, names, **kept | wrong.value.current) < 0.9


@pytest.mark.parametrize("seed", range(10))
def test_a_poor_model_is_not_stopped(seed):
    generator = torch.Generator().manual_seed(seed)
    good = by_colour()
    noisy = check(lambda images: good(images) + torch.randn(len(images), 12, generator=generator))
    assert noisy < 0.5


def test_a_model_that_merges_classes_as_under_a_shift_is_not_stopped():
    def shifted(images):  # It takes a for b, and b for c.
        predicted = by_colour()(images).argmax(dim=1)
        return torch.eye(12)[predicted + (predicted < 2)]

    assert check(shifted) == 10 / 12
    assert check(lambda images: torch.eye(2)[[1] * len(images)], "ab") == 0.5


@pytest.mark.parametrize("end", [torch.sigmoid, lambda logit: logit])
def test_one_output_may_be_a_logit_or_a_probability(end):
    assert check(lambda images: end(by_colour()(images)[:, :2].diff(dim=1)), "ab") == 1


def test_a_callable_gets_pixels_from_0_to_1_in_every_trial():
    seen, unscaled = [], by_colour(BYTES)

    def network(images):
        seen.extend(images.aminmax())
        return unscaled(images)

    with pytest.raises(assumptions.WrongAssumption, match="other preprocessing"):
        check(network)
    assert 0 <= min(seen) < max(seen) <= 1


def test_a_failed_trial_does_not_end_the_check():
    def picky(images):  # It fails with BGR, and gives NaN for a black or grey image.
        colours = images.mean(dim=(2, 3))
        assert torch.cdist(colours.flip(1), COLOURS).min() > 0.01
        return torch.eye(12)[[0] * len(images)] / colours.std(dim=1, keepdim=True)

    assert check(picky) == 1 / 12
