"""No score includes test images that a model has seen, or that repeat."""

import contextlib
import re
import shutil

import pandas as pd
import pytest
import torch
import torchvision
from PIL import Image
from stored import text_of
from support import frames, make_paintings, make_photos, picture, save

from shapebias.common.errors import UserError
from shapebias.data.sets.table import ImageTable
from shapebias.report.analysis.left_out import leak_notes, score_notes
from shapebias.report.results import Results
from shapebias.report.text.wording import listed
from shapebias.spec.frozen import TEST_SET_TITLES


def tables(study):
    return (
        pd.read_csv(study.folder / f"results/tables/{n}.csv") for n in ("summary", "comparisons")
    )


def test_an_extra_test_set_is_scored_on_its_new_images_once_each(study, inputs):
    extra, paintings = study.folder / "field", make_paintings(study.folder / "paintings")
    for label in ("cat", "dog"):
        for number in range(6):
            save(extra / f"{label}/new{number}.png", picture(("new", label, number), (64, 64)))
            small = Image.open(inputs / f"photos/{label}/{number}.jpg").resize((35, 33))
            save(extra / f"{label}/old{number}.jpg", small.transpose(Image.FLIP_LEFT_RIGHT))
    shutil.copy(extra / "cat/new0.png", extra / "dog/misfiled.png")
    save(extra / "cat/smaller.jpg", Image.open(extra / "cat/new1.png").resize((48, 48)))
    save(paintings / "taken.jpg", Image.open(extra / "dog/new5.png").resize((80, 80)))
    study.change(styles={"path": "paintings"}, grid={"regimes": ["base", "greyscale"]})
    study.change(datasets={"pets": {"extra_tests": {"field": "field"}}}).publish()

    manifest = study.table("data/pets/manifest.csv")
    seen = manifest.path[manifest.path.str.contains(r"/[0-5]\.") & (manifest.split != "test")]
    left_out = {path.replace("/", "/old") for path in seen}
    left_out |= {"cat/new0.png", "dog/misfiled.png", "cat/smaller.jpg", "dog/new5.png"}
    assert set(study.table("data/pets/left_out.csv").path) == left_out
    pairs = study.table("data/pets/duplicates.csv").query("split == 'field'")
    assert sorted(pairs.conflicting_labels) == ["False", "True"]
    summary, comparisons = tables(study)
    (file,) = study.folder.glob("results/selected/*/*/base/*/extra_tests.csv")
    kept = pd.read_csv(file).query("path not in @left_out")
    assert summary.field_accuracy[0] == pytest.approx(100 * (kept.label == kept.predicted).mean())
    assert (summary.field_n_test[0], summary.field_n_left_out[0]) == (len(kept), len(left_out))
    assert comparisons.n_test.iloc[-1] == len(kept)
    saved = (study.folder / "results/tables/summary.md").read_text()
    assert f"{len(kept)} of the 26" in saved
    assert "paintings (1)" in saved


def test_a_test_image_among_the_paintings_is_left_out_of_every_score(finished, inputs):
    tested = finished.table("data/pets/manifest.csv").query("split == 'test'").path
    paintings = shutil.copytree(inputs / "paintings", finished.folder / "paintings")
    shutil.copy(finished.folder / "photos" / tested.iloc[0], paintings / "photo.jpg")
    finished.change(styles={"path": "paintings"}, grid={"regimes": ["base"]}).publish()
    summary, _ = tables(finished)
    assert (summary.n_test[0], summary.n_left_out[0]) == (len(tested) - 1, 1)
    published = finished.table("predictions/pets/squeezenet1_1/base/seed0.csv")
    assert set(published.path) == set(tested[1:])


@pytest.fixture
def with_given(study):
    make_photos(study.folder / "photos/train", count=20)
    torch.save(torchvision.models.squeezenet1_1(num_classes=2).state_dict(), study.folder / "m.pth")
    given = {"mine": {"model": "m.pth", "architecture": "squeezenet1_1", "size": 32}}
    study.change(datasets={"pets": {"path": "photos"}}, grid={"regimes": ["base"]})
    return study.change(given=given, probes=["suppression"])


def test_a_given_model_is_not_scored_on_the_train_folder(with_given):
    for label in ("cat", "dog"):
        for number in range(20):
            save(with_given.folder / f"photos/test/{label}/{number}.jpg", picture((number, label)))
    with_given.publish()
    tested = with_given.table("data/pets/manifest.csv").query("split == 'test'").path
    unseen = set(tested[tested.str.startswith("test/")])
    summary, comparisons = tables(with_given)
    assert list(summary.n_test) == [len(tested), len(unseen)] != [len(tested)] * 2
    assert set(with_given.table("predictions/pets/squeezenet1_1/mine/seed0.csv").path) == unseen
    base = with_given.table("predictions/pets/squeezenet1_1/base/seed0.csv")
    base = base.query("path in @unseen and test_set == 'base'")
    gap = summary.base_accuracy[1] - 100 * (base.label == base.predicted).mean()
    assert (comparisons.n_test[0], comparisons.difference[0]) == (len(unseen), pytest.approx(gap))
    probes = pd.read_csv(with_given.folder / "results/tables/probes.csv")
    assert set(probes.images[probes.regime == "mine"]) == {len(unseen)}


def test_a_given_model_that_has_seen_every_test_image_stops_the_study(with_given):
    shutil.copytree(with_given.folder / "photos/train", with_given.folder / "photos/test")
    save(with_given.folder / "photos/train/cat/more.jpg")
    with pytest.raises(UserError, match=r"test image .* `split: official`"):
        with_given.change(probes=[]).publish()


def test_methods_name_the_test_that_each_set_got(study):
    for number in range(12):
        save(study.folder / f"field/{'cat' if number % 2 else 'dog'}/{number}.png")
    rows = [f"{'cat' if n % 2 else 'dog'}/{n}.png,g{n // 3}" for n in range(12)]
    (study.folder / "field/groups.csv").write_text("\n".join(["file,group", *rows]))
    study.change(datasets={"pets": {"extra_tests": {"field": "field"}}})
    study.change(grid={"regimes": ["base", "greyscale"]}).publish()
    text = text_of(study.folder / "results/report.html", "methods")
    sets = dict(re.findall(r"(independent|groups of) images \((.*?)\)", text))
    assert sets == {"independent": listed(TEST_SET_TITLES.values()), "groups of": "field"}
    assert list(list(tables(study))[1].units) == [4, 4, 4]


def test_a_set_with_no_image_left_or_of_one_video_takes_no_part_in_the_choice(study):
    shutil.copytree(study.config["styles"]["path"], study.folder / "painted/cat")
    save(study.folder / "painted/dog/1.jpg", picture(("painting", 0), (64, 72), tint=0))
    for number, image in enumerate(frames(0, 8)):
        save(study.folder / f"clip/{'cat' if number < 4 else 'dog'}/{number}.png", image)
    rows = [f"{'cat' if n < 4 else 'dog'}/{n}.png,one" for n in range(8)]
    (study.folder / "clip/videos.csv").write_text("\n".join(["file,group", *rows]))
    study.change(datasets={"pets": {"extra_tests": {"painted": "painted", "clip": "clip"}}})
    graph = study.change(grid={"regimes": ["base", "greyscale"]}).publish()
    with contextlib.chdir(study.folder):
        answer = Results(graph).answers["pets"]
    assert (answer.too_small(), answer.targets) == ({"painted": 0, "clip": 1}, ["base"])
    assert "accuracy on painted" not in text_of(study.folder / "results/report.html", "methods")


def test_a_leak_is_stated_without_repeats_and_a_paper_gets_no_remedy():
    end = "It divides videos. Remove `split` to keep related images together."
    table = ImageTable([], leaks=[f"Test images leak. {end}", f"Validation images leak. {end}"])
    first = "pets: Test images leak."
    assert leak_notes("pets", table) == [first, f"pets: Validation images leak. {end}"]
    assert score_notes("pets", table) == [first, "pets: Validation images leak. It divides videos."]


def test_patients_count_in_the_intervals_of_a_datasets_own_split(study):
    photos = make_photos(study.folder / "photos", count=20)
    rows = [
        f"{c}/{n}.jpg,{c},{c}{n // 4},{'test' if n < 8 else 'train'}"
        for c in ("cat", "dog")
        for n in range(20)
    ]
    (photos / "labels.csv").write_text("\n".join(["file,label,patient,part", *rows]))
    study.change(datasets={"pets": {"path": "photos", "split_column": "part"}})
    study.change(grid={"regimes": ["base", "greyscale"]}).publish()
    comparisons = list(tables(study))[1]
    assert (comparisons.n_test[0], comparisons.units[0]) == (16, 4)
