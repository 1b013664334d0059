"""Datasets that are stored as Parquet files, as on the Hugging Face Hub."""

import zipfile

import pyarrow as pa
import pytest
from formats import cell, save_parquet
from support import picture, save

from shapebias.common.errors import UserError
from shapebias.data.io import archives
from shapebias.data.io.images import UnreadableImage, decode
from shapebias.data.io.opening import open_tree
from shapebias.data.layouts.recognise import find_labelled
from shapebias.spec.config.datasets import LayoutKeys

NAMES = ["cat/kitten", "test"]  # Neither could be the name of a class folder.


def rows(count=8, **columns):
    return [
        {"image": cell(picture(n)), "label": n % 2} | {k: f(n) for k, f in columns.items()}
        for n in range(count)
    ]


def test_a_hub_folder_gives_its_classes_splits_and_pixels(tmp_path):
    save_parquet(tmp_path / "hub/data/train-00000-of-00001.parquet", rows(), label=NAMES)
    save_parquet(tmp_path / "hub/data/validation-00000-of-00001-9f.parquet", rows(2), label=NAMES)
    save_parquet(
        tmp_path / "hub/data/test-00000-of-00001.parquet", rows(3, label=lambda n: -1), label=NAMES
    )
    save(tmp_path / "hub/banner.png")
    with zipfile.ZipFile(tmp_path / "hub.zip", "w") as archive:
        for file in tmp_path.glob("hub/data/*"):
            archive.write(file, file.name)
    for path in ("hub", "hub.zip"):
        found = find_labelled(tree := open_tree(tmp_path / path))
        assert list(found.labels.values()) == NAMES * 5
        assert list(found.official.values()).count("val") == 2
        assert "3 unlabelled images" in found.skipped[0]
        ((_, load),) = tree.read([list(found.labels)[6]])
        assert decode(load()).tobytes() == picture(6).tobytes()


def test_columns_give_labels_groups_and_patients(tmp_path):
    own = rows(
        image=lambda n: cell(picture(n), f"../a/{n}.png"),
        patient_id=lambda n: n // 2,
        site=lambda n: "xy"[n // 4],
    )
    tree = open_tree(save_parquet(tmp_path / "all.parquet", own))
    assert tree.images[0] == "all.parquet/0.png"
    found = find_labelled(
        tree, LayoutKeys(group_column="site", rename={"0": "cat"}, skip=["7.png"])
    )
    groups = len(set(found.groups.values()))
    assert (list(found.labels.values())[:2], len(found.labels), groups) == (["cat", "1"], 7, 2)
    assert set(find_labelled(tree, LayoutKeys(label_column="site")).labels.values()) == {"x", "y"}


def test_a_plain_label_beats_another_columns_names_and_a_split_column_counts(tmp_path):
    own = rows(hospital=lambda n: n % 3, split=lambda n: "test" if n < 2 else "train")
    found = find_labelled(
        open_tree(save_parquet(tmp_path / "train.parquet", own, hospital=["A", "B", "C"]))
    )
    assert (set(found.labels.values()), list(found.official.values()).count("test")) == (
        {"0", "1"},
        2,
    )


def test_a_row_without_a_label_or_an_image_is_rejected(tmp_path):
    own = rows(label=lambda n: n % 2 if n else None)
    own[1]["image"] = {"bytes": None, "path": "far/away.jpg"}
    tree = open_tree(save_parquet(tmp_path / "a.parquet", own, label=NAMES))
    assert find_labelled(tree).rejected == {"a.parquet/000000": "no label"}
    with pytest.raises(UnreadableImage, match="only the path"):
        next(tree.read(["a.parquet/000001"]))[1]()


@pytest.mark.parametrize(
    ("own", "names", "message"),
    [
        (
            [{"img": cell(picture(0)), "fine": 0, "coarse": 0}],
            {"fine": ["a"], "coarse": ["b"]},
            "`label_column: fine` or",
        ),
        (rows(label=lambda n: [0, 1]), {}, "several values"),
        ([{"image": cell(picture(0)), "text": "a cat"}], {}, "no column of labels.*text"),
        ([{"file": "a.jpg", "label": 1}], {}, "no column.*image"),
    ],
)
def test_an_unclear_table_names_its_cause(tmp_path, own, names, message):
    with pytest.raises(UserError, match=message):
        find_labelled(open_tree(save_parquet(tmp_path / "a.parquet", own, **names)))


def test_a_cut_file_and_too_many_rows_are_refused(tmp_path, monkeypatch):
    path = save_parquet(tmp_path / "a.parquet", rows())
    monkeypatch.setattr(archives, "MAX_ENTRIES", 7)
    with pytest.raises(UserError, match="more than 7 entries"):
        open_tree(path)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(UserError, match=r"a\.parquet is cut off"):
        open_tree(path)


def read(root, **keys):
    return find_labelled(open_tree(root), LayoutKeys(**keys))


@pytest.mark.parametrize("form", ["{}/train-0.parquet", "{}/train/0.parquet", "{}/0.parquet"])
def test_each_config_is_a_dataset_of_its_own(tmp_path, form):
    save_parquet(tmp_path / form.format("chest"), rows(2))
    save_parquet(tmp_path / form.format("skin"), [{"image": cell(picture(0)), "class": "mole"}])
    with pytest.raises(UserError, match="chest/, skin/"):
        read(tmp_path)
    assert set(read(tmp_path / "chest").labels.values()) == {"0", "1"}
    assert set(read(tmp_path, skip=["chest"]).labels.values()) == {"mole"}


def test_configs_in_one_folder_differ_in_their_class_names(tmp_path):
    save_parquet(tmp_path / "chest-train.parquet", rows(2), label=["well", "ill"])
    save_parquet(tmp_path / "skin-train.parquet", rows(2), label=["mole", "scar"])
    with pytest.raises(UserError, match=r"chest-train\.parquet, skin-train\.parquet"):
        read(tmp_path)
    assert set(read(tmp_path, skip=["skin-*"]).labels.values()) == {"well", "ill"}
    assert len(set(read(tmp_path, layout="table").labels.values())) == 4


@pytest.mark.parametrize(
    "splits",
    [
        {"train.00": "train", "eval": "test", "my-dev-file": "val", "latest": None},
        {"data/train_0_of_3": "train", "data/evaluation1": "test", "data/TrainSet": "train"},
        {"train-part0/a": "train", "train-part1/a": "train", "test/a": "test", "extra/a": None},
        {"my_test/en/train/0": "train", "my_test/en/extra/0": None},
    ],
)
def test_any_delimited_keyword_names_a_split(tmp_path, splits):
    for name in splits:
        save_parquet(tmp_path / f"{name}.parquet", rows(1))
    official = read(tmp_path).official
    assert {name: official.get(f"{name}.parquet/000000") for name in splits} == splits


@pytest.mark.parametrize(("names", "labels"), [({}, ["0.0", "1.0"]), ({"label": NAMES}, NAMES)])
def test_a_label_of_minus_one_is_missing_as_a_float_too(tmp_path, names, labels):
    found = read(save_parquet(tmp_path / "a.parquet", rows(3, label=lambda n: n - 1.0), **names))
    assert (list(found.labels.values()), list(found.rejected)) == (labels, ["a.parquet/000000"])


def test_a_valid_file_that_pyarrow_cannot_decode_is_not_called_damaged(tmp_path, monkeypatch):
    def refuse(*args, **options):
        raise pa.ArrowNotImplementedError("LZO codec not implemented")

    path = save_parquet(tmp_path / "a.parquet", rows(2))
    monkeypatch.setattr("pyarrow.parquet.ParquetFile.read", refuse)
    with pytest.raises(UserError, match="pyarrow cannot read: LZO"):
        open_tree(path)
