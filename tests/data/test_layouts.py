"""Every layout gives the same labels, or a message that names a key."""

import shutil
from collections import Counter

import pytest
from support import picture, save

from shapebias.common.errors import UserError
from shapebias.data.io.opening import open_tree
from shapebias.data.layouts.recognise import find_labelled
from shapebias.spec.config.datasets import LayoutKeys

IMAGES = [(label, number) for label in ("cat", "dog") for number in range(4)]


def lay_out(root, *patterns):
    for label, number in IMAGES:
        for pattern in patterns:
            split = ("train", "train", "valid", "test")[number]
            name = pattern.format(label=label, Label=label.title(), n=number, split=split)
            save(root / name, picture((label, number)), format="jpeg")
    return root


def read(root, **keys):
    return find_labelled(open_tree(root), LayoutKeys(**keys))


def by_content(root, **keys):
    tree = open_tree(root)
    found = find_labelled(tree, LayoutKeys(**keys))
    return sorted((load(), found.labels[name].lower()) for name, load in tree.read(found.labels))


@pytest.fixture
def expected(tmp_path_factory):
    root = lay_out(tmp_path_factory.mktemp("clean"), "{label}/{n}.jpg")
    return sorted((path.read_bytes(), path.parent.name) for path in root.glob("*/*"))


FORMS = [
    "{label}/{n}.jpg",
    "a/Mes données (2)/{label}/{n}.JPG",
    "dice/{split}/{label}/{n}.jpg",
    "{split}_set/{split}_set/{label}/{n}.jpg",
    "{split}/images/{label}/{n}.png",
    "{label}/{split}/{n}.jpg",
    "food-101/food-101/images/{label}/{n}.jpg",
    "PetImages/{Label}/{n}.jpg",
    "train/{label}.{n}.jpg",
    "{split}/{label}.{n}.jpg",
    "{label}/{label}.{n}.jpg",
    "{label}_{n}.jpg",
    "{label}/no extension {n}",
]


@pytest.mark.parametrize("packing", [None, "zip", "gztar"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_images_and_labels(tmp_path, expected, form, packing):
    root = lay_out(tmp_path / "set", form)
    deepest = max(root.rglob("*"), key=lambda path: len(path.parts)).parent
    for junk in ("__MACOSX/cat/1.jpg", ".ipynb_checkpoints/1.jpg", "._1.jpg"):
        save(root / junk)
        save(deepest / junk)
    for junk in ("Thumbs.db", ".DS_Store", "notes.txt", "food_c101.h5"):
        (deepest / junk).write_text("junk")
    if packing:
        root = tmp_path / shutil.make_archive(tmp_path / "packed", packing, root)
    assert by_content(root) == expected
    assert read(root).rejected == {}


@pytest.mark.parametrize("unlabelled", ["test1/{n}.jpg", "test/{n}.jpg", "test/unknown/{n}.jpg"])
@pytest.mark.parametrize("form", ["train/{label}.{n}.jpg", "train/{label}/{n}.jpg"])
def test_unlabelled_test_folders_are_skipped_and_reported(tmp_path, expected, form, unlabelled):
    root = lay_out(tmp_path, form, unlabelled)
    assert by_content(root) == expected
    assert read(root).rejected == {}
    assert read(root).skipped == [f"{unlabelled.rpartition('/')[0]}/ (4 unlabelled images)"]


@pytest.mark.parametrize("zipped_again", [False, True])
def test_kaggles_zips_in_a_zip(tmp_path, expected, zipped_again):
    for name, form in (("train", "train/{label}.{n}.jpg"), ("test1", "test1/{n}.jpg")):
        shutil.make_archive(tmp_path / "dvc" / name, "zip", lay_out(tmp_path / name, form))
    (tmp_path / "dvc/sampleSubmission.csv").write_text("id,label\n1,0\n2,0\n")
    root = tmp_path / "dvc"
    if zipped_again:
        root = tmp_path / shutil.make_archive(tmp_path / "dogs-vs-cats", "zip", root)
    assert by_content(root) == expected
    assert min(read(root).labels) == "train/cat.0.jpg"


def test_an_archive_beside_its_unpacked_images_is_left_alone(tmp_path, expected):
    root = lay_out(tmp_path / "set", "train/{label}.{n}.jpg")
    shutil.move(shutil.make_archive(tmp_path / "train", "zip", root), root)
    assert by_content(root) == expected
    assert "train.zip" in read(root).skipped[0]


def test_dices_second_copy_is_skipped_but_only_if_it_is_a_copy(tmp_path, expected):
    form = "dice/{split}/{label}/{n}.bmp"
    root = lay_out(tmp_path, form, f"dice-d4-d6-d8-d10-d12-d20/{form}")
    assert by_content(root) == expected
    assert read(root).skipped == ["dice-d4-d6-d8-d10-d12-d20/dice/ (a second copy of dice/)"]
    changed = root / "dice/train/cat/0.bmp"
    changed.write_bytes(changed.read_bytes()[:-1] + b"x")
    with pytest.raises(UserError, match="`skip:`"):
        read(root)
    assert len(read(root, skip="dice-d4*").labels) == 8


def test_links_are_followed_and_loops_are_not(tmp_path, expected):
    store, root = lay_out(tmp_path / "store", "{label}/{n}.jpg"), tmp_path / "set"
    root.mkdir()
    for label in ("cat", "dog"):
        (root / label).symlink_to(store / label)
    (store / "cat/again").symlink_to(root)
    (store / "dog/up").symlink_to(tmp_path)
    (store / "dog/itself").symlink_to(store / "dog/itself")
    assert by_content(root) == expected


def test_a_stray_image_is_rejected_and_makes_no_class(tmp_path, expected):
    root = lay_out(tmp_path, "set/{split}/{label}/{n}.jpg")
    strays = ["cover.jpg", "set/cover.jpg", "set/train/cover.jpg"]
    for name in strays:
        save(root / name)
    assert by_content(root) == expected
    assert list(read(root).rejected) == strays


@pytest.mark.parametrize("form", ["{}/{}.jpg", "train/{}/{}.jpg"])
def test_train_can_be_a_class(tmp_path, form):
    classes = ["bus", "steam_train", "train", "pregnancy_test"]
    for label in classes:
        save(tmp_path / form.format(label, 1))
    assert sorted(read(tmp_path).labels.values()) == sorted(classes)


@pytest.mark.parametrize(
    ("form", "key", "keys", "classes"),
    [
        ("{label}/day{n}/1.jpg", "class_folder", {"class_folder": "outer"}, 2),
        ("{split}/{label}/day{n}/1.jpg", "class_folder", {"class_folder": "outer"}, 2),
        ("{label}/day{n}/1.jpg", "class_folder", {"class_folder": "inner"}, 4),
        ("part{n}/{label}.{n}.jpg", "layout: names", {"layout": "names"}, 2),
        ("part{n}/{label}.{n}.jpg", "layout: folders", {"layout": "folders"}, 4),
        ("IMG_{n}-{label}.jpg", "like cat.12.jpg", {"label_pattern": r"-(\w+)\."}, 2),
    ],
)
def test_ambiguous_layouts_stop_and_name_the_key(tmp_path, form, key, keys, classes):
    root = lay_out(tmp_path, form)
    with pytest.raises(UserError, match=key):
        read(root)
    assert Counter(Counter(read(root, **keys).labels.values()).values()) == {8 / classes: classes}


def test_a_subfolder_in_one_class_does_not_silently_become_a_class(tmp_path):
    root = lay_out(tmp_path, "{label}/{n}.jpg")
    save(root / "cat/more/9.jpg")
    with pytest.raises(UserError, match="'cat' or 'more'"):
        read(root)
    assert read(root, class_folder="outer").labels["cat/more/9.jpg"] == "cat"


def test_test_beside_the_classes_is_ambiguous(tmp_path, expected):
    root = lay_out(tmp_path, "{label}/{n}.jpg", "test/{n}.jpg")
    with pytest.raises(UserError, match=r"skip: \[test\]"):
        read(root)
    assert by_content(root, skip=["test"]) == expected


def test_classes_that_differ_in_case_stop_until_renamed(tmp_path):
    root = lay_out(tmp_path, "train/{label}/{n}.jpg")
    save(root / "train/Cat/9.jpg")
    with pytest.raises(UserError, match="rename"):
        read(root)
    assert set(read(root, rename={"Cat": "cat"}).labels.values()) == {"cat", "dog"}
    assert set(read(root, rename={"Cat": "Cat"}).labels.values()) == {"Cat", "cat", "dog"}


def test_cameras_file_names_are_not_labels(tmp_path):
    for name in ("IMG_1", "IMG_2", "DSC_1", "DSC_2"):
        save(tmp_path / f"{name}.jpg")
    with pytest.raises(UserError, match="Cannot tell the classes"):
        read(tmp_path)


def test_official_splits_come_from_folders_or_food_101s_lists(tmp_path):
    found = read(lay_out(tmp_path / "a", "{split}/{label}/{n}.jpg"))
    assert Counter(found.official.values()) == {"train": 4, "val": 2, "test": 2}
    root = lay_out(tmp_path / "food", "images/{label}/{n}.jpg")
    (root / "meta").mkdir()
    (root / "meta/train.txt").write_text("cat/0\ndog/0\n")
    (root / "meta/test.txt").write_text("cat/1\r\n")
    assert read(root).official == {
        "images/cat/0.jpg": "train",
        "images/dog/0.jpg": "train",
        "images/cat/1.jpg": "test",
    }


@pytest.mark.parametrize("other", ["val", "pred", "public_test", "seg_pred/seg_pred", "misc"])
def test_a_flat_folder_beside_the_splits_is_not_a_class(tmp_path, expected, other):
    root = lay_out(tmp_path, "train/{label}/{n}.jpg", other + "/{n}.jpg")
    if other == "misc":
        with pytest.raises(UserError, match="outside the split folders"):
            read(root)
    assert by_content(root, skip=["misc"] if other == "misc" else []) == expected


def test_classes_named_differently_in_test_stop_until_renamed(tmp_path):
    root = lay_out(tmp_path, "train/{label}s/{n}.jpg", "test/{label}/{n}.jpg")
    with pytest.raises(UserError, match=r"train.* cats, dogs"):
        read(root)
    assert len(set(read(root, rename={"cats": "cat", "dogs": "dog"}).labels.values())) == 2
