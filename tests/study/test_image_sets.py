"""These tests check that every kind of image set is read alike, and that no group leaks."""

import contextlib
import io
import shutil
from random import Random

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from support import frames, make_photos, picture, read_csv, save

from shapebias.common.errors import UserError
from shapebias.data.transforms.framing import Framing
from shapebias.report.tables import image_lists

PETS = ("cat", "dog")


@pytest.fixture
def plain(study):
    make_photos(study.folder / "photos")
    keys = {"datasets": {"pets": {"path": "photos"}}, "styles": {"path": None, "test": False}}
    return study.change(grid={"regimes": ["base"]}, **keys)


def table_of(study, **keys):
    with contextlib.chdir(study.folder):
        return study.change(datasets={"pets": keys}).graph().packs["pets"].table()


def fill(folder, classes=PETS, count=6):
    for label in classes:
        for number in range(count):
            save(folder / label / f"{number}.jpg", picture((folder.name, label, number)))
    return folder


def scatter(folder, random):
    """Spread patients, videos and copies over all kinds of set. Return each file's true group."""
    further, truth = ["field", "clinic", "unlabelled", "validation"], {}

    def put(name, path, image, group):
        save(folder / name / path, image)
        truth[name, path] = group

    for name in ("dataset", *further):
        for number in range(40 if name == "dataset" else 8):
            key = f"{name}{number}"
            put(name, f"{PETS[number % 2]}/{key}.png", picture(key), key)
    for group in range(12):
        label, kind = random.choice(PETS), ("patient", "video", "copy")[group % 3]
        places = random.sample(["dataset", *further], 2)
        if kind == "copy" and set(places) == {"dataset", "validation"}:  # That is refused.
            places = ["dataset", "field"]
        for number, frame in enumerate(frames(group, 16)[: 16 if kind == "video" else 3]):
            path, image = {
                "patient": (f"patient{group}_view{number}.png", picture((group, number))),
                "video": (f"run{group}x{number:03}.png", frame),
                "copy": (f"{random.random()}.png", picture(group, (50 + 9 * number, 60))),
            }[kind]
            put(places[number % 3 == 2], f"{label}/{path}", image, group)
    name = random.choice(["dataset", *further])
    (folder / name / "cat/cut.png").write_bytes(b"")
    return truth | {(name, "cat/cut.png"): "cut"}


@pytest.mark.parametrize("seed", range(6))
def test_no_model_is_scored_on_a_group_that_it_used_and_no_file_is_lost(plain, seed):
    truth = scatter(plain.folder, random := Random(seed))
    keys = {"path": "dataset", "extra_tests": {"field": "field", "clinic": "clinic"}}
    keys |= {"unlabelled": "unlabelled", "validation": "validation", "shared_ids": True}
    keys["labelled"] = {"field": 2}
    drawn = random.choice([{}, {"unlabelled": ["field"]}, {"validation": {"clinic": 4}}])
    listed = image_lists.images([table_of(plain.change(seed=seed), **keys | drawn)])
    listed["truth"] = [truth[key] for key in zip(listed.set, listed.path, strict=True)]
    assert len(listed) == sum(name not in drawn for name, _ in truth)
    used = listed[listed.role.isin(["train", "val", "unlabelled", "labelled", "validation"])]
    scored = listed[(listed.role == "test") & (listed.left_out == "")]
    assert set(scored.set) == {"dataset", "field", "clinic"}
    assert not set(scored.truth) & set(used.truth)
    assert listed.drop([*used.index, *scored.index]).left_out.all()
    assert set(listed.truth[listed.role == "train"]).isdisjoint(listed.truth[listed.role == "val"])


@pytest.mark.parametrize("seed", range(2))
def test_folds_score_each_image_once_and_never_on_a_group_that_they_used(plain, seed):
    truth = scatter(plain.folder, Random(seed))
    folders = {"field": "field", "clinic": "clinic", "third": "unlabelled", "fourth": "validation"}
    keys = {"path": "dataset", "extra_tests": folders}
    keys |= {"unlabelled": ["field", "clinic"], "labelled": {"field": 4}, "shared_ids": True}
    plain.change(seed=seed, folds=3, datasets={"pets": keys | {"validation": {"clinic": 2}}})
    with contextlib.chdir(plain.folder):
        tables = [fold.packs["pets"].table() for fold in plain.graph().folds]
    listed = image_lists.images(tables).query("role != 'rejected'")
    files = zip(listed.set.replace(folders), listed.path, strict=True)
    listed["truth"] = [truth[key] for key in files]
    assert listed.left_out.str.fullmatch("|a copy of (?!the ).*").all()  # Only a set's own repeats.
    assert (listed.groupby("truth").fold.nunique() == 1).all()
    for fold in (1, 2, 3):
        roles = listed[f"role_{fold}"]
        assert list(roles == "test") == list(listed.fold == fold)
        assert set(roles) >= {"train", "val", "unlabelled"}
        assert (sum(roles == "labelled"), sum(roles == "validation")) == (4, 2)
        assert set(listed.truth[roles == "train"]).isdisjoint(listed.truth[roles == "val"])


def test_the_keys_of_a_dataset_hold_for_its_other_sets(plain):
    field = fill(plain.folder / "field", ("kitten", "dog", "fox"))
    (field / "dog/0.jpg").write_bytes(b"")
    keys = {"extra_tests": {"field": "field"}, "rename": {"kitten": "cat"}}
    with pytest.raises(UserError, match=r"'fox'.* class.*`skip_other_classes: true`"):
        table_of(plain, **keys)
    table = table_of(plain, skip_other_classes=True, skip=["kitten/5.jpg"])
    roles = image_lists.images([table]).query("set == 'field'").role.value_counts()
    assert dict(roles) == {"test": 10, "unused": 6, "rejected": 1}
    with pytest.raises(UserError, match=r"extra_tests\.field: 1 of 17 images"):
        table_of(plain, max_rejected=0)
    with pytest.raises(UserError, match=r"'nothing'.*no image"):
        table_of(plain, skip=["nothing"])


def test_an_extra_test_set_may_have_one_class_but_not_repeat_another(plain):
    shutil.copytree(fill(plain.folder / "field", ["cat"]), plain.folder / "again")
    assert len(table_of(plain, extra_tests={"field": "field"}).scored("extra_field")) == 6
    with pytest.raises(UserError, match=r"field and again.*same files"):
        table_of(plain, extra_tests={"again": "again"})


def test_unlabelled_images_inside_the_dataset_are_no_class(plain):
    fill(plain.folder / "photos", ["new"])
    table = table_of(plain, unlabelled="photos/new")
    assert (table.classes, len(table.images_of("unlabelled"))) == (list(PETS), 6)


def test_validation_images_of_an_official_split_keep_their_patients_apart(plain):
    rows = [
        f"{c}/{n}.jpg,{c},{c}{n // 2},{'test' if n < 2 else 'train'}"
        for c in PETS
        for n in range(12)
    ]
    (plain.folder / "photos/a.csv").write_text("\n".join(["file,label,patient,split", *rows]))
    table = table_of(plain, split="official")
    places = {(row.label, int(row.path[4:-4]) // 2, row.role) for row in table.rows}
    assert (len(places), len(table.split("val"))) == (12, 4)


def test_correcting_the_label_of_a_test_image_trains_nothing_and_is_scored(plain):
    plain.publish()
    path = plain.table("data/pets/manifest.csv").query("split == 'test' and label == 'cat'").path
    (plain.folder / "photos" / path.iloc[0]).rename(plain.folder / "photos/dog/was a cat.jpg")
    runs = plain.runs()
    plain.change(datasets={"pets": {"keep_split": "results/data/pets/manifests/1.csv"}}).publish()
    predictions = plain.table("predictions/pets/squeezenet1_1/base/seed0.csv").set_index("path")
    assert (plain.runs(), predictions.label["dog/was a cat.jpg"]) == (runs, "dog")
    trained = plain.table("data/pets/manifest.csv").query("split == 'train'").path.iloc[0]
    (plain.folder / "photos" / trained).rename(plain.folder / "photos/dog/another.jpg")
    assert plain.folder / plain.graph().all_runs[0].output not in runs


def test_predict_and_the_study_read_12_bits_alike_and_a_linear_head_is_one_run(plain, cli):
    for tint, label in enumerate(PETS):
        for number in range(6):
            grey = np.asarray(picture(("scope", label, number), tint=tint).convert("L"), "u2")
            save(plain.folder / f"scope/{label}/{number}.png", Image.fromarray(16 * grey))
    plain.change(datasets={"pets": {"extra_tests": {"scope": "scope"}}})
    plain.change(grid={"regimes": ["base", "frozen"], "seeds": [0, 1]}).publish()
    summary = plain.table("tables/summary.csv").set_index("regime")
    assert list(summary.seeds) == ["2", "1"]
    assert (summary.scope_sd["frozen"], set(plain.table("tables/comparisons.csv").seeds)) == (
        "",
        {"2"},
    )
    stored = plain.table("predictions/pets/squeezenet1_1/frozen/seed1.csv").set_index("path")
    stored = stored[stored.test_set == "scope"].confidence.astype(float)
    for given in ("scope", "scope/dog/3.png"):
        said = read_csv(
            io.StringIO(cli("predict", summary.run["frozen"], given, cwd=plain.folder).stdout)
        )
        expected = stored[said.path.str.removeprefix("scope/")]
        assert list(said.confidence.astype(float)) == pytest.approx(list(expected), abs=1e-4)


def test_a_given_model_gets_extra_test_images_at_its_own_size(plain, monkeypatch):
    torch.save(torchvision.models.squeezenet1_1(num_classes=2).state_dict(), plain.folder / "m.pth")
    field, framed, frame = fill(plain.folder / "field", count=2), [], Framing.__call__
    monkeypatch.setattr(
        Framing, "__call__", lambda f, data: framed.append((f.size, data)) or frame(f, data)
    )
    plain.change(datasets={"pets": {"extra_tests": {"field": "field"}}})
    plain.change(given={"mine": {"model": "m.pth", "architecture": "squeezenet1_1", "size": 48}})
    plain.work(lambda graph: graph.cell_jobs[-1].goals())
    assert {(48, file.read_bytes()) for file in field.glob("*/*")} <= set(framed)
