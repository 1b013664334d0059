"""The audit, from the command line and from Python. It downloads the judge and its partner."""

import json

import pytest
import torch
import torchvision
from support import make_photos

import shapebias
from shapebias.common.errors import UserError


def by_tint(images):
    """It sees a histogram of which channel is strongest, and nothing else."""
    strongest = torch.nn.functional.one_hot(images.argmax(dim=1), 3)
    return strongest.float().mean(dim=(1, 2))[:, :2]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return make_photos(tmp_path_factory.mktemp("audited"), ("<b>cat", "dog"), 20)


def test_a_colour_histogram_leans_on_colour(photos):
    with torch.inference_mode():  # as evaluation scripts have it
        result = shapebias.audit(by_tint, photos, size=32)
    assert (result.verdict, result.n, result.accuracy) == ("colour", 40, 100)
    assert (result.shape_bias, result.conflicts, result.warnings) == (None, 8, [])
    assert result.reliance == pytest.approx({"shape": 0, "texture": 0, "colour": 100})


def test_swapped_classes_are_unclear_and_are_named(photos):
    result = shapebias.audit(by_tint, photos, classes=["dog", "<b>cat"], size=32)
    assert (result.verdict, result.accuracy) == ("unclear", 0)
    assert "normalisation" in result.warnings[0]
    assert "'dog' for '<b>cat': in that order it would score 100%" in result.warnings[0]


def test_few_photos_are_unclear_and_the_model_is_left_as_it_was(photos):
    net = torch.nn.Sequential(torch.nn.BatchNorm2d(3), torch.nn.Flatten(), torch.nn.LazyLinear(1))
    result = shapebias.audit(lambda images: net(images), photos, size=32, images=4)
    assert (result.verdict, result.n, result.probe_photos) == ("unclear", 40, 4)
    assert net[0].training
    assert net[0].num_batches_tracked == 0


def test_a_relative_of_the_judge_is_warned_of(photos):
    related = torchvision.models.mobilenet_v3_small(num_classes=2)
    assert "too low" in shapebias.audit(related, photos, size=32, images=2).warnings[-1]


def test_random_weights_are_unclear_and_accuracy_is_a_plain_scripts(photos, cli, tmp_path):
    torch.manual_seed(0)
    net, steps = torchvision.models.resnet18(num_classes=2).eval(), torchvision.transforms
    torch.save({"model": torch.nn.DataParallel(net).state_dict(), "epoch": 1}, tmp_path / "net.pt")
    scaling = steps.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    transform = steps.Compose([steps.Resize(37), steps.CenterCrop(32), steps.ToTensor(), scaling])
    folder = torchvision.datasets.ImageFolder(photos, transform)
    images, labels = next(iter(torch.utils.data.DataLoader(folder, 40)))
    accuracy = 100 * (net(images).argmax(dim=1) == labels).double().mean().item()

    arguments = ["--architecture=resnet18", "--size=32", "--json", "--out=here"]
    result = json.loads(cli("audit", "net.pt", photos, *arguments).stdout)
    assert (result["verdict"], result["accuracy"]) == ("unclear", pytest.approx(accuracy))
    assert {"n", "shape_bias", "shape_hits", "texture_hits", "reliance"} <= result.keys()
    page = (tmp_path / "here/report.html").read_text()
    assert "&lt;b&gt;cat" in page
    assert "resnet50.a1_in1k" in page


def test_a_studys_report_is_not_overwritten(photos, cli, tmp_path):
    (tmp_path / "report.html").write_text("a study's")
    with pytest.raises(UserError, match="Choose another --out"):
        cli("audit", "resnet18", photos, "--out=.")


def test_a_datasets_own_training_split_is_left_out(tmp_path):
    for split, count in (("train", 5), ("test", 2)):
        make_photos(tmp_path / split, count=count)
    (tmp_path / "test/cat/0.jpg").write_text("no image")
    result = shapebias.audit(by_tint, tmp_path, size=32)
    assert result.n == 3
    assert "10 photos of its training split" in result.warnings[0]
    assert result.warnings[1].startswith("Skipped test/cat/0.jpg")
