"""The audit as a command and from Python. The tests download two networks."""

import json
import shutil

import pytest
import torch
import torchvision
from PIL import Image
from support import make_photos, picture, save

import shapebias
from shapebias.common.errors import UserError
from shapebias.data.transforms.framing import Framing
from shapebias.evaluation import statistics
from shapebias.evaluation.probes.cues import conflicts, synthesis
from shapebias.study.inputs.trained_on import seen_by


def by_tint(images):
    """Classify images only by how often each colour channel is the strongest."""
    strongest = torch.nn.functional.one_hot(images.argmax(dim=1), 3)
    return strongest.float().mean(dim=(1, 2))[:, :2]


@pytest.fixture(autouse=True)
def _short_synthesis(monkeypatch):
    """No test here needs good textures. `test_synthesis.py` and `test_controls.py` check those."""
    monkeypatch.setattr(synthesis, "STEPS", 2)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return make_photos(tmp_path_factory.mktemp("audited"), ("<b>cat", "dog"), 20)


def test_a_colour_histogram_relies_on_colour(photos):
    with torch.inference_mode():  # Evaluation scripts often run in this mode.
        result = shapebias.audit(by_tint, photos, size=32)
    assert (result.verdict, result.n, result.accuracy) == ("colour", 40, 100)
    assert (result.shape_bias, result.conflicts) == (None, 8)
    assert (result.accuracy_in_grey, result.accuracy_smaller, result.causes) == (50, 100, [])
    assert "needs colour" in result.warnings[0]
    for cue, line in zip(("shape", "texture"), result.warnings[1:], strict=True):
        assert f"{cue} alone" in line
        assert "'<b>cat'" in line
    wanted = {"shape": 0, "texture": 0, "colour": 100, "background": 100}
    assert result.reliance == pytest.approx(wanted)


def test_shifted_images_are_explained_with_labels_and_without(photos, cli, tmp_path):
    for tint, label in enumerate(("<b>cat", "DOG", "fox")):
        for n in range(20):
            image = picture((label, n, "shifted"), tint=tint).point(
                [*range(256), *(value // 4 for value in range(256)), *range(256)]
            )
            save(tmp_path / f"lab/{label}/{n}.png", image)
            if label != "fox":
                save(tmp_path / f"flat/{tint}{n}.png", image)
    (tmp_path / "models.py").write_text("from test_audit import by_tint\ngood = lambda: by_tint\n")
    flags = ("--size=32", "--conflicts=2", "--shifted=lab", "--shifted=flat", "--json")
    done = cli("audit", "models.py:good", photos, *flags)
    result = json.loads(done.stdout)
    lab, flat = (row for row in result["causes"] if row["named"])
    assert (lab["cause"], lab["drop"], lab["points_won_back"]) == ("colour", 50, 50)
    assert (flat["cause"], flat["drop"], flat["points_lost"]) == ("colour", None, 50)
    assert ("fox" in result["warnings"][0], "without labels" in result["warnings"][1]) == (1, 1)
    assert done.stderr.index("Undoing it") < done.stderr.index("Shape bias")
    assert "Undoing it" in (tmp_path / "audit/report.html").read_text()


def test_an_image_is_decoded_once_for_its_accuracy_and_its_edits(photos, monkeypatch):
    sizes, frame = [], Framing.__call__
    monkeypatch.setattr(Framing, "__call__", lambda f, data: sizes.append(f.size) or frame(f, data))
    shapebias.audit(by_tint, photos, size=32, images=4)
    assert (sizes.count(32), sizes.count(64)) == (40, 4)


def test_a_wrong_list_of_classes_is_audited_with_a_warning_and_a_wrong_guess_stops(photos):
    result = shapebias.audit(by_tint, photos, classes=["dog", "<b>cat"], size=32, conflicts=2)
    assert (result.verdict, result.accuracy) == ("unclear", 0)
    assert "'dog' for '<b>cat'" in result.warnings[0]
    with pytest.raises(UserError, match=r"classes=\['dog', '<b>cat'\]"):
        shapebias.audit(lambda images: by_tint(images).flip(1), photos, size=32)


def test_further_models_share_the_conflicts_and_get_paired_differences(photos, cli, tmp_path):
    (tmp_path / "models.py").write_text(
        "from test_audit import by_tint\nimport torch\n"
        "def good():\n    return by_tint\n"
        "def blind():\n    return lambda images: torch.zeros(len(images), 2)\n"
    )
    models = ("models.py:good", photos, "--against", "models.py:blind", "models.py:good")
    result = json.loads(cli("audit", *models, "--size=32", "--conflicts=2", "--json").stdout)
    assert [other["accuracy"] for other in result["against"]] == [50, 100]
    assert [other["differences"]["accuracy"][0] for other in result["against"]] == [-50, 0]
    assert result["against"][0]["differences"]["accuracy"][2] < 0


def test_conflicts_are_made_once_and_only_after_the_first_results(
    photos, cli, tmp_path, monkeypatch
):
    made, synthesise = [], conflicts.synthesise_texture

    def watched(*arguments):
        made.append("Kept with colour alone" in (tmp_path / "audit/report.html").read_text())
        return synthesise(*arguments)

    monkeypatch.setattr(conflicts, "synthesise_texture", watched)
    data = shutil.copytree(photos, tmp_path / "own")
    save(data / "dog/new.png", picture("only here", tint=1))
    for architecture in ("squeezenet1_1", "squeezenet1_0"):
        net = torchvision.models.get_model(architecture, num_classes=2)
        torch.save({"arch": architecture, "state_dict": net.state_dict()}, tmp_path / "net.pt")
        command = ("audit", "net.pt", data, "--size=32", "--conflicts=2", "--overwrite")
        cli(*command, "--mean", 0, 0, 0, "--std", 1, 1, 1, "--channels=rgb")
    assert made == [True]
    save(data / "dog/new.png", picture("changed", tint=1))
    cli(*command, "--mean", 0, 0, 0, "--std", 1, 1, 1, "--channels=rgb")
    assert made == [True, True]


def test_few_images_are_unclear_and_the_model_is_left_as_it_was(photos):
    net = torch.nn.Sequential(torch.nn.BatchNorm2d(3), torch.nn.Flatten(), torch.nn.Linear(3072, 1))
    torch.nn.init.zeros_(net[2].weight)  # Random weights can tell tints apart.
    result = shapebias.audit(lambda images: net(images), photos, size=32, images=4)
    assert (result.verdict, result.n, result.probe_photos) == ("unclear", 40, 4)
    assert net[0].training
    assert net[0].num_batches_tracked == 0


def test_a_model_of_the_judges_family_gets_a_warning(photos):
    related = torchvision.models.mobilenet_v3_small(num_classes=2)
    torch.nn.init.zeros_(related.classifier[-1].weight)  # Random weights can tell tints apart.
    assert "too low" in " ".join(shapebias.audit(related, photos, size=32, images=2).warnings)


def test_random_weights_are_unclear_and_accuracy_matches_torchvision(photos, cli, tmp_path):
    torch.manual_seed(0)
    net, steps = torchvision.models.resnet18(num_classes=2).eval(), torchvision.transforms
    torch.save({"model": torch.nn.DataParallel(net).state_dict(), "epoch": 1}, tmp_path / "net.pt")
    scaling = steps.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    transform = steps.Compose([steps.Resize(37), steps.CenterCrop(32), steps.ToTensor(), scaling])
    folder = torchvision.datasets.ImageFolder(photos, transform)
    images, labels = next(iter(torch.utils.data.DataLoader(folder, 40)))
    accuracy = 100 * (net(images).argmax(dim=1) == labels).double().mean().item()

    arguments = ["--architecture=resnet18", "--size=32", "--json", "--out=here", "--conflicts=2"]
    result = json.loads(cli("audit", "net.pt", photos, *arguments).stdout)
    assert (result["verdict"], result["accuracy"]) == ("unclear", pytest.approx(accuracy))
    assert {"n", "shape_bias", "shape_hits", "texture_hits", "reliance"} <= result.keys()
    page = (tmp_path / "here/report.html").read_text()
    assert "&lt;b&gt;cat" in page
    assert str(photos) in page


@pytest.mark.parametrize("name", ["report.html", "audit.json"])
def test_a_file_that_no_audit_wrote_is_not_overwritten(photos, cli, tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(UserError, match="Choose another --out"):
        cli("audit", "resnet18", photos, "--out=.")
    assert (tmp_path / name).read_text() == "{}"


def test_only_the_same_model_replaces_an_audit(photos, cli, tmp_path):
    """The checkpoint's folder is named after another architecture, which must not matter."""
    file = tmp_path / "from_efficientnet_b0/best.pt"
    file.parent.mkdir()
    arguments = [file, photos, "--architecture=squeezenet1_1", "--size=32", "--images=2", "--json"]
    # Random weights can separate these images by luck, so nothing is left to be assumed.
    (names := tmp_path / "classes.txt").write_text("<b>cat\ndog\n")
    arguments += [f"--classes={names}", "--framing=crop", "--channels=rgb"]
    arguments += ["--mean", 0.5, 0.5, 0.5, "--std", 0.2, 0.2, 0.2]
    torch.save(torchvision.models.squeezenet1_1(num_classes=2).state_dict(), file)
    first, again = (json.loads(cli("audit", *arguments).stdout) for _ in range(2))
    assert first == again
    assert not any("is related to" in line for line in first["warnings"])
    torch.save(torchvision.models.squeezenet1_1(num_classes=2).state_dict(), file)
    with pytest.raises(UserError, match="--overwrite"):
        cli("audit", *arguments)
    assert json.loads((tmp_path / "audit/audit.json").read_text()) == first
    cli("audit", *arguments, "--overwrite")
    assert json.loads((tmp_path / "audit/audit.json").read_text()) != first


def test_a_datasets_own_training_split_and_its_copies_are_left_out(tmp_path):
    make_photos(tmp_path / "train", count=5)
    for label in ("cat", "dog"):
        for number in range(2):
            save(tmp_path / f"test/{label}/{number}.jpg", picture(("new", label, number)))
    save(tmp_path / "test/dog/small.png", Image.open(tmp_path / "train/dog/3.jpg").resize((40, 36)))
    (tmp_path / "test/cat/0.jpg").write_text("no image")
    result = shapebias.audit(by_tint, tmp_path, size=32)
    assert (result.n, result.left_out) == (3, 11)
    assert result.warnings[1].startswith("Skipped test/cat/0.jpg")


def test_copies_do_not_narrow_the_interval(tmp_path):
    for number in range(12):
        image = picture(number, tint=number % 2 if number else 1)
        for side in (40, 48, 56, 64):
            save(
                tmp_path / f"{number % 2}/{side * 997 % 101}x{number}.png",
                image.resize((side,) * 2),
            )
    result = shapebias.audit(by_tint, tmp_path, size=32, images=2)
    assert (result.n, result.groups) == (48, 12)
    low, high = result.intervals["accuracy"]
    independent = statistics.wilson(11 / 12, 12).in_percent()
    assert low <= independent["low"] < independent["high"] <= high


def test_a_run_keeps_its_preprocessing_and_is_not_scored_on_seen_images(finished, cli, tmp_path):
    manifest, summary = (
        finished.table("data/pets/manifest.csv"),
        finished.table("tables/summary.csv"),
    )
    run, photos = finished.folder / summary.run[0], finished.folder / "photos"
    tested, trained = ((manifest.split == "test") == side for side in (True, False))
    copy = Image.open(photos / manifest.path[trained].iloc[0]).transpose(Image.FLIP_LEFT_RIGHT)
    save(photos / "cat/flipped_and_renamed.png", copy)
    result = shapebias.audit(shapebias.load(run), photos, images=2)
    assert (result.n, result.left_out) == (tested.sum(), trained.sum() + 1)
    assert result.accuracy == pytest.approx(float(summary.base_accuracy[0]))
    assert result.inputs[0] == "Framing: squashed to 32 px"

    assert seen_by(run / "model.safetensors").digests == set(manifest.sha256[trained])
    cli("export", run, "exported")
    assert "manifest" in seen_by(tmp_path / "exported").note
    assert shapebias.load(tmp_path / "exported").preprocessing == shapebias.load(run).preprocessing

    def audit(folder):
        return json.loads(
            cli("audit", folder, photos, "--images=2", "--json", "--overwrite").stdout
        )

    shutil.rmtree(finished.folder / "cache/pack")
    assert audit(run)["left_out"] == trained.sum() + 1
    moved = audit(shutil.copytree(run, tmp_path / "moved"))
    assert moved["left_out"] == 0
    assert "manifest" in moved["warnings"][0]
