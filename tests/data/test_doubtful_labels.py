"""Layouts of public datasets, where a guess would give wrong labels in silence.

Each refusal is followed by its remedy, which must give the right labels.
"""

import csv
import json
import re
from collections import Counter

import pytest
import yaml
from support import picture, save

from shapebias.common.errors import UserError
from shapebias.data.io.opening import open_tree
from shapebias.data.layouts.recognise import find_labelled
from shapebias.spec.config.datasets import LayoutKeys

PETS = ("cat", "dog")


def read(root, **keys):
    return find_labelled(open_tree(root), LayoutKeys(**keys))


def classes(root, **keys):
    return set(read(root, **keys).labels.values())


def refusal(root, message, **keys):
    with pytest.raises(UserError, match=message) as error:
        read(root, **keys)
    return str(error.value)


def images(root, names):
    for name in (names := list(names)):
        save(root / name, picture(name))
    return names


def table(path, header, rows):
    """Write rows as JSON records or as delimited text, by the file's extension."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".json":
        path.write_text(json.dumps([dict(zip(header, row, strict=True)) for row in rows]))
        return
    with path.open("w", newline="") as file:
        delimiter = "," if path.suffix == ".csv" else "\t"
        csv.writer(file, delimiter=delimiter).writerows([header, *rows] if header else rows)


def patches(root, folder="p{}"):
    """Save six images for each of four patients."""
    return images(root, (f"{folder.format(n // 6)}/patch_{n}.png" for n in range(24)))


@pytest.mark.parametrize("name", ["metadata.csv", "wells.tsv", "about.txt", "about.json"])
def test_a_row_for_each_image_without_file_names_stops_the_folders(tmp_path, name):
    names = patches(tmp_path)
    table(tmp_path / name, ["patient", "at", "tumor"], [(n // 6, 96 * n, n % 2) for n in range(24)])
    assert "commas" not in refusal(tmp_path, f"{name} has no column.*`layout: folders`")
    refusal(tmp_path, name, class_folder="inner")
    assert len(classes(tmp_path, layout="folders")) == 4
    table(tmp_path / name, ["file", "label"], [(x, n % 2) for n, x in enumerate(names)])
    assert classes(tmp_path, layout="table") == {"0", "1"}


@pytest.mark.parametrize(
    "files",
    [
        {"train.csv": "at,ill\n" + "1,0\n2,1\n" * 6, "test.csv": "at,ill\n" + "1,0\n2,1\n" * 6},
        {"truth.csv": "cat\ndog\n" * 12},
        {"metadata.parquet": ""},
        {"cvat.xml": "".join(f'<image name="patch_{n}.png" tag="a"/>' for n in range(24))},
    ],
)
def test_other_files_that_describe_each_image_stop_the_folders(tmp_path, files):
    patches(tmp_path)
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    refusal(tmp_path, "holds no labels: `layout")


def test_ids_that_fit_several_images_stop_the_folders(tmp_path):
    images(tmp_path, (f"p{n // 6}/{n % 6}.png" for n in range(24)))
    table(
        tmp_path / "about.csv",
        ["tile", "at", "ill"],
        [(n % 6, 9 + n, "ny"[n % 2]) for n in range(24)],
    )
    refusal(tmp_path, "'0' fits p0/0.png, p1/0.png")


def test_tables_of_other_things_leave_class_folders_alone(tmp_path):
    names = patches(tmp_path)
    before = read(tmp_path).labels
    table(tmp_path / "donors.csv", ["donor", "sex"], [(f"d{n}", "fm"[n % 2]) for n in range(12)])
    table(tmp_path / "log.csv", ["step", "lr"], [(n, n // 50) for n in range(200)])
    table(tmp_path / "codes.csv", ["code", "name"], [(n, f"c{n}") for n in range(24)])
    (tmp_path / "README.txt").write_text("".join(f"Line{n}.\n\n\n" for n in range(8)))
    assert read(tmp_path).labels == before
    # CUB-200 has the file names in one list, and their classes in another.
    table(tmp_path / "images.txt", None, enumerate(names))
    table(tmp_path / "image_class_labels.txt", None, [(n, n // 6) for n in range(24)])
    assert read(tmp_path).labels == before


@pytest.mark.parametrize("id_title", ["img_filename", "x"])
def test_a_column_y_is_a_label_unless_it_is_a_coordinate(tmp_path, id_title):
    rows = [(name, n % 2, n // 6) for n, name in enumerate(patches(tmp_path))]
    table(tmp_path / "metadata.csv", [id_title, "y", "kind"], rows)
    refusal(tmp_path, "`layout: table` gives 0, 1")
    refusal(tmp_path, "not clear", group_column="kind")
    assert classes(tmp_path, layout="table") == {"0", "1"}
    table(tmp_path / "metadata.csv", ["file", "y", "x"], rows)
    assert len(classes(tmp_path)) == 4


@pytest.mark.parametrize(
    ("folder", "source", "label", "keys"),
    [
        ("p{}", "slide", "tumor", {}),
        ("patient_{}", "donor", "has_tumor", {}),
        ("site{}", "donor", "tumor", {"group_column": "donor"}),
    ],
)
def test_a_column_that_repeats_patient_folders_does_not_prove_them(
    tmp_path, folder, source, label, keys
):
    rows = [(name, n // 6, n % 2) for n, name in enumerate(patches(tmp_path, folder))]
    table(tmp_path / "metadata.csv", ["file", source, label], rows)
    refusal(tmp_path, f"`label_column: {label}` gives 0, 1", **keys)
    assert classes(tmp_path, label_column=label, **keys) == {"0", "1"}


def test_a_set_that_takes_no_keys_gets_a_remedy_in_its_files(tmp_path):
    names = images(tmp_path, (f"{PETS[n % 2]}/a{n}.png" for n in range(8)))
    table(tmp_path / "about.csv", ["at", "kind"], [(50 + n, n % 2) for n in range(8)])

    def further():
        return find_labelled(open_tree(tmp_path), LayoutKeys(), classes=PETS).labels

    with pytest.raises(UserError, match=r"no keys.*labels\.csv"):
        further()
    (tmp_path / "about.csv").unlink()
    truth = {name: name[:3] for name in names}
    assert further() == truth
    table(tmp_path / "labels.csv", ["file", "label"], truth.items())
    assert further() == truth


def export(root, name_of, cell_of):
    """Write a table whose `id` counts the rows, and return the true labels."""
    truth = {name_of(n): PETS[n > 6] for n in range(1, 13)}
    rows = [(n, cell_of(x), truth[x]) for n, x in enumerate(sorted(images(root, truth)), 1)]
    table(root / "export.csv", ["id", "image", "choice"], rows)
    return truth


@pytest.mark.parametrize(
    "cell", ["/data/upload/1/3f2a-{}.jpg", "s3://b/x%2F{}.jpg?sig=1", "{}_jpg.rf.3f2a.jpg"]
)
@pytest.mark.parametrize("stem", ["{}", "IMG_{:04}"])
def test_file_names_behind_a_prefix_stop_and_a_counter_never_stands_in(tmp_path, stem, cell):
    def name_of(n):
        return stem.format(n) + ".jpg"

    export(tmp_path, name_of, lambda name: cell.format(name[:-4]))
    for keys in ({}, {"id_column": "id"}, {"id_column": "image"}):
        assert "commas" not in refusal(tmp_path, "adds a prefix", label_column="choice", **keys)
    truth = export(tmp_path, name_of, str)
    if stem == "{}":
        refusal(tmp_path, "set `id_column` to 'image'", label_column="choice", id_column="id")
    assert read(tmp_path, label_column="choice", id_column="image").labels == truth


@pytest.mark.parametrize("other", ["https://a.org/f{}x.jpg", "masks/{}_mask.png"])
def test_numbers_are_ids_if_no_column_names_other_images(tmp_path, other):
    images(tmp_path, (f"{n}.jpg" for n in range(8)))
    rows = [(n, other.format(n), PETS[n % 2]) for n in range(8)]
    table(tmp_path / "labels.csv", ["id", "origin", "label"], rows)
    assert read(tmp_path).labels == {f"{n}.jpg": PETS[n % 2] for n in range(8)}


@pytest.mark.parametrize("folder", ["train", "camera{}"])
def test_coco_is_named_with_the_table_to_make_of_it(tmp_path, folder):
    names = patches(tmp_path, folder)
    coco = {"images": [{"file_name": name} for name in names], "annotations": [], "categories": []}
    (tmp_path / "train.json").write_text(json.dumps(coco))
    assert "commas" not in refusal(tmp_path, r"COCO.*labels\.csv.*file_name and label")
    truth = {name: PETS[n % 2] for n, name in enumerate(names)}
    table(tmp_path / "labels.csv", ["file_name", "label"], truth.items())
    assert read(tmp_path, layout=None if folder == "train" else "table").labels == truth


@pytest.mark.parametrize(
    "folders",
    [
        ["a/abbey", "b/beach", "c/church/indoor", "c/church/outdoor", "g/garage/indoor"],
        ["abbey", "church/indoor", "church/outdoor", "garage/indoor", "garage/outdoor"],
        ["apple/healthy", "apple/scab", "tomato/healthy", "tomato/blight"],
    ],
)
def test_inner_folders_of_one_name_do_not_merge_in_silence(tmp_path, folders):
    images(tmp_path, (f"{folder}/x.jpg" for folder in folders))
    message = refusal(tmp_path, "merges .*different folder names", class_folder="inner")
    keys = yaml.safe_load(re.findall("`(.*?)`", message)[-1])
    assert classes(tmp_path, class_folder="inner", **keys) == {f.split("/")[-1] for f in folders}
    for folder in folders:
        (tmp_path / folder).rename((tmp_path / folder).with_name(folder.replace("/", "_")))
    assert len(classes(tmp_path, class_folder="inner")) == len(folders)


def test_domains_share_their_classes_and_initials_are_no_classes(tmp_path):
    images(tmp_path / "1", (f"{d}/{c}/x.jpg" for d in ("art", "photo") for c in ("bus", "train")))
    images(tmp_path / "1", ["art/rare/x.jpg"])
    assert classes(tmp_path / "1", class_folder="inner") == {"bus", "train", "rare"}
    images(tmp_path / "2", ["a/abbey/x.jpg", "a/attic/x.jpg", "b/beach/x.jpg"])
    refusal(tmp_path / "2", "only initials", class_folder="outer")
    assert classes(tmp_path / "2", class_folder="inner") == {"abbey", "attic", "beach"}
    assert classes(tmp_path / "2", class_folder="outer", layout="folders") == {"a", "b"}


@pytest.mark.parametrize(
    ("form", "name"), [("{d}/{c}", "list.txt"), ("{c}/{d}", "list.txt"), ("{c}", "labels.csv")]
)
def test_folders_name_the_classes_that_a_table_numbers(tmp_path, form, name):
    paths = (f"{form.format(d='xyz'[n % 3], c=PETS[n % 2])}/a{n}.jpg" for n in range(12))
    rows = [(path, n % 2) for n, path in enumerate(images(tmp_path, paths))]
    table(tmp_path / name, None, rows)
    assert read(tmp_path).labels == {path: PETS[number] for path, number in rows}
    assert classes(tmp_path, layout="table") == {"0", "1"}
    assert classes(tmp_path, rename={"0": "Katze"}) == {"Katze", "1"}
    further = find_labelled(open_tree(tmp_path), classes=["0", "1"])
    assert set(further.labels.values()) == {"0", "1"}


@pytest.mark.parametrize(
    ("test", "has_table"),
    [
        ("stage_2_test_images", False),
        ("stage_2_test_images", True),
        ("ISIC_Test_Input", True),
        ("test-jpg/study/1", True),
    ],
)
def test_an_unlabelled_test_folder_may_have_a_longer_name(tmp_path, test, has_table):
    form = "my_test_data/train/a{1}.jpg" if has_table else "my_test_data/train/{0}.{1}.jpg"
    names = images(tmp_path, (form.format(PETS[n % 2], n) for n in range(8)))
    images(tmp_path, [f"my_test_data/{test}/t.jpg", forgotten := "my_test_data/train/f.jpg"])
    if has_table:
        table(tmp_path / "a.csv", ["id", "label"], [(x, PETS[n % 2]) for n, x in enumerate(names)])
    found = read(tmp_path)
    assert (Counter(found.labels.values()), [*found.rejected]) == (
        {"cat": 4, "dog": 4},
        [forgotten],
    )
    assert f"my_test_data/{test}/ (1 unlabelled images)" in found.skipped
