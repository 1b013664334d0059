"""The choice among candidate labellings, and whether an error's advice works."""

import csv
import json
import re
import shutil
from collections import Counter
from random import Random

import openpyxl
import pandas as pd
import pytest
import yaml
from PIL import Image
from support import picture, save

from shapebias.common.errors import UserError
from shapebias.common.hashing import file_digest
from shapebias.data.io.opening import open_tree
from shapebias.data.layouts.recognise import find_labelled
from shapebias.data.splits.augmented import named_copies
from shapebias.data.splits.kept_split import EarlierSplit, Placed
from shapebias.data.splits.partition import partition
from shapebias.spec.config.datasets import LayoutKeys
from shapebias.spec.specs import SplitSpec

PETS = ("cat", "dog")


def read(root, **keys):
    return find_labelled(open_tree(root), LayoutKeys(**keys))


def classes(root, **keys):
    return dict(Counter(read(root, **keys).labels.values()))


def advised(root, message):
    """Expect an error, follow each piece of its advice, and return the classes that each gives."""
    with pytest.raises(UserError, match=message) as refusal:
        read(root)
    pieces = re.findall(r"`\w+: [^`]+`(?: with `[^`]+`)*", str(refusal.value))
    lines = (piece.strip("`").replace("` with `", "\n") for piece in pieces)
    return [set(classes(root, **yaml.safe_load(line))) for line in lines]


def write(path, rows, delimiter=",", encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)


def images(root, *patterns, count=12):
    """Save numbered images for each pattern, and return rows of a file name and a label."""
    names = [p.format(count * k + n) for k, p in enumerate(patterns) for n in range(count)]
    for name in names:
        save(root / name)
    return [(name.rpartition("/")[2], PETS[n % 2]) for n, name in enumerate(names)]


def listed(root, header, cells):
    """Save an image for each row of cells, and a labels.csv that lists them."""
    rows = [(save(root / f"p{n}.jpg").name, *row) for n, row in enumerate(cells)]
    write(root / "labels.csv", [("image", *header), *rows])
    return root


@pytest.mark.parametrize("title", ["diagnosis", "dx", "label"])
@pytest.mark.parametrize("part", ["images_part_{}", "batch{}"])
def test_a_label_column_overrules_folders_that_are_only_parts(tmp_path, part, title):
    rows = images(tmp_path, *(part.format(n) + "/IM{}.jpg" for n in (1, 2)))
    rows = [(f"L{n // 2}", *row) for n, row in enumerate(rows)]
    write(tmp_path / "metadata.csv", [("lesion_id", "image_id", title), *rows])
    assert classes(tmp_path) == {"cat": 12, "dog": 12}
    assert len(set(read(tmp_path, group_column="lesion_id").groups.values())) == 12


@pytest.mark.parametrize("name", ["daten.csv", "daten.txt"])
def test_an_unknown_column_against_folders_shows_both_candidates(tmp_path, name):
    rows = images(tmp_path, "Köln/{}.jpg", "Ulm/{}.jpg")
    write(tmp_path / name, [("Bild", "Befund: Art", "width"), *((*row, 56) for row in rows)])
    assert advised(tmp_path, "not clear") == [set(PETS), {"Köln", "Ulm"}]


def test_a_table_that_agrees_or_says_other_things_leaves_the_folders_alone(tmp_path):
    rows = images(tmp_path, "cat/a{}.jpg", "dog/a{}.jpg")
    before = read(tmp_path)
    rows = [(name, n // 12, n % 2) for n, (name, _) in enumerate(rows)]
    write(tmp_path / "train.txt", [row[:2] for row in rows], " ")
    write(tmp_path / "images.txt", [(n, row[0]) for n, row in enumerate(rows)], " ")
    write(tmp_path / "files.txt", [row[:1] for row in rows], encoding="utf-16")
    write(tmp_path / "about.csv", [("file", "class_id", "site"), *rows])
    (tmp_path / "notes.txt").write_bytes("Données".encode("cp1252"))
    (tmp_path / "info.json").write_text("{}")
    after = read(tmp_path)
    assert (after.labels, after.groups, after.official) == (before.labels, {}, {})


def test_circumstances_leave_class_folders_alone_and_advice_keeps_the_groups(tmp_path):
    rows = images(tmp_path, "cat/a{}.jpg", "dog/a{}.jpg")
    rows = [(name, n // 3, "LR"[n % 2]) for n, (name, _) in enumerate(rows)]
    write(tmp_path / "meta.csv", [("file", "group", "eye"), *rows])
    groups = read(tmp_path).groups
    write(tmp_path / "meta.csv", [("file", "group", "Auge"), *rows])
    with pytest.raises(UserError, match=r"`layout: folders` with `table: \[meta.csv\]`"):
        read(tmp_path)
    assert read(tmp_path, layout="folders", table=["meta.csv"]).groups == groups != {}
    assert find_labelled(open_tree(tmp_path)).groups == groups, "where no key can be given"


def test_an_untitled_list_that_only_divides_the_classes_gets_a_note(tmp_path):
    rows = images(tmp_path, "cat/a{}.jpg", "dog/a{}.jpg")
    write(tmp_path / "identity.txt", [(name, n // 3) for n, (name, _) in enumerate(rows)], " ")
    found = read(tmp_path)
    assert set(found.labels.values()) == set(PETS)
    assert re.search(r"identity\.txt.*`layout: table`.*`layout: folders`", found.notes[0])
    assert len(classes(tmp_path, layout="table")) == 8


@pytest.mark.parametrize(("title", "count"), [("Auge", 2), ("dx", 4), ("dx", 2), ("label", 4)])
def test_a_column_that_conflicts_with_class_folders_stops(tmp_path, title, count):
    rows = images(tmp_path, "cat/a{}.jpg", "dog/a{}.jpg")
    rows = [(name, f"k{n // 6 if count == 4 else n % 2}", 56) for n, (name, _) in enumerate(rows)]
    write(tmp_path / "about.txt", [("file", title, "width"), *rows], "\t")
    assert advised(tmp_path, "about.txt") == [{f"k{n}" for n in range(count)}, set(PETS)]


def test_a_lone_patient_column_is_never_silently_taken_for_the_classes(tmp_path):
    for root, folders in ((tmp_path / "flat", ["all"] * 2), (tmp_path / "sorted", PETS)):
        rows = images(root, *(folder + "/IM{}.jpg" for folder in folders))
        rows = [(name, f"P{n // 3}") for n, (name, _) in enumerate(rows)]
        write(root / "meta.csv", [("file", "patient_id"), *rows])
    patients = {f"P{n}" for n in range(8)}
    assert advised(tmp_path / "flat", "`label_column: patient_id`") == [patients]
    with pytest.raises(UserError, match="`label_column: patient_id`"):
        read(tmp_path / "flat", table=["meta.csv"])
    assert advised(root, "`layout: folders` with `group_column: patient_id`")[0] == set(PETS)
    assert set(read(root, layout="folders", group_column="patient_id").groups.values()) == patients
    without_keys = find_labelled(open_tree(root))  # An audit or an extra test set has no keys.
    assert set(without_keys.labels.values()) == set(PETS)


def test_advice_to_take_the_folders_keeps_the_patients(tmp_path):
    rows = images(tmp_path, "cat/a{}.jpg", "dog/a{}.jpg")
    rows = [(name, f"P{n // 3}", "LR"[n % 2]) for n, (name, _) in enumerate(rows)]
    write(tmp_path / "meta.csv", [("file", "patient", "Auge"), *rows])
    with pytest.raises(UserError, match=r"`layout: folders` with `table: \[meta.csv\]`"):
        read(tmp_path)


@pytest.mark.parametrize("name", ["meta.csv", "meta.txt"])
@pytest.mark.parametrize("row", ["{}|g{}", "{},g{},a;b"])
def test_a_table_that_cannot_be_split_is_not_silently_ignored(tmp_path, name, row):
    rows = images(tmp_path, "cat/a{}.jpg", "dog/a{}.jpg")
    lines = [row.format(image, n // 3) for n, (image, _) in enumerate(rows)]
    (tmp_path / name).write_text("\n".join(lines))
    with pytest.raises(UserError, match=rf"{name}.*`layout`"):
        read(tmp_path)
    assert set(classes(tmp_path, layout="folders")) == set(PETS)


def test_a_list_for_each_class_stops_a_guess_from_names(tmp_path):
    rows = images(tmp_path, "scan_{}.jpg", "phone_{}.jpg")
    for pet in PETS:
        write(tmp_path / f"{pet}.txt", [row[:1] for row in rows if row[1] == pet])
    assert advised(tmp_path, r"cat\.txt") == [{"scan", "phone"}]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("metadata.jsonl", ""),
        ("labels.txt", "\ufeff\r\n"),
        ("metadata.jsonl", '{"file_name": "other.jpg", "label": "cat"}'),
    ],
)
def test_a_label_file_that_lists_no_image_stops_a_guess_from_names(tmp_path, name, text):
    images(tmp_path, "scan_{}.jpg", "phone_{}.jpg")
    (tmp_path / name).write_text(text, "utf-8")
    assert advised(tmp_path, re.escape(name)) == [{"scan", "phone"}]


def test_an_empty_label_column_stops_a_guess_from_names(tmp_path):
    rows = images(tmp_path, "scan_{}.jpg", "phone_{}.jpg")
    write(tmp_path / "metadata.csv", [("file_name", "label"), *((name, "") for name, _ in rows)])
    with pytest.raises(UserError, match=r"its column 'label' is empty.*`layout: names`"):
        read(tmp_path)
    assert set(classes(tmp_path, layout="names")) == {"scan", "phone"}


def test_a_column_that_repeats_a_prefix_does_not_prove_it(tmp_path):
    rows = images(tmp_path, "scan_{}.jpg", "phone_{}.jpg")
    write(tmp_path / "m.csv", [("file", "via", "animal"), *((n, n[:4], c) for n, c in rows)])
    assert advised(tmp_path, "not clear") == [set(PETS), {"scan", "phone"}]


def test_a_file_of_predictions_gives_no_labels(tmp_path):
    images(tmp_path, "train/cat/c{}.jpg", "train/dog/d{}.jpg")
    write(tmp_path / "predictions.txt", images(tmp_path, "test/t{}.jpg"))
    assert classes(tmp_path) == {"cat": 12, "dog": 12}


@pytest.mark.parametrize("name", ["target", "disease"])
def test_a_one_hot_column_may_have_a_label_word_for_its_title(tmp_path, name):
    listed(tmp_path, ["healthy", name, "pest"], [(1, 0, 0), (0, 1, 0), (0, 0, 1)] * 2)
    assert set(classes(tmp_path)) == {"healthy", name, "pest"}


def test_a_list_that_cannot_be_read_stops_a_guess_from_names(tmp_path):
    rows = images(tmp_path, "scan_{}.jpg", "phone_{}.jpg")
    write(tmp_path / "metadata.txt", [("file_name", "label"), *rows], "\t", "utf-16")
    with pytest.raises(UserError, match=r"metadata\.txt is not UTF-8.*`layout`"):
        read(tmp_path)
    assert set(classes(tmp_path, layout="names")) == {"scan", "phone"}
    (tmp_path / "metadata.txt").unlink()
    coco = {"images": [{"file_name": name} for name, _ in rows], "annotations": []}
    (tmp_path / "coco.json").write_text(json.dumps(coco))
    assert advised(tmp_path, r"coco\.json lists the images") == [{"scan", "phone"}]


def test_a_table_with_no_header_completes_class_folders(tmp_path):
    images(tmp_path, "train/cat/images/c{}.JPEG", "train/dog/images/d{}.JPEG")
    rows = [(*row, n, 2 * n, 60) for n, row in enumerate(images(tmp_path, "val/images/v{}.JPEG"))]
    write(tmp_path / "val/val_annotations.txt", rows, "\t")
    assert classes(tmp_path) == {"cat": 18, "dog": 18}
    assert Counter(read(tmp_path).official.values()) == {"train": 24, "val": 12}
    shutil.rmtree(tmp_path / "train")
    assert advised(tmp_path, "not clear") == [set(PETS)]


@pytest.mark.parametrize(
    "tags",
    [
        ["clear primary", "clear primary road", "haze primary", "clear road", "haze", "clear"],
        ["a|b", "b|c", "c|a", "d"],
        ["scab", "rust", "mildew", "healthy", "complex", "scab rust"],
        ["['sea']", "['sea', 'sun']", "['sun']"],
        ["Mass", "Edema", "Mass; Edema", "No Finding", "Hernia"],
    ],
)
def test_multi_label_cells_stop_the_study(tmp_path, tags):
    listed(tmp_path, ["tags"], [[each] for each in tags])
    assert advised(tmp_path, "multi-label") == [set(tags)]


@pytest.mark.parametrize(
    "names",
    [
        ["red apple", "green apple", "red pepper", "green pepper"],
        ["golden retriever", "labrador retriever", "hot dog", "dog"],
        ["tench, Tinca tinca", "fish & chips", "fish"],
        ["leaf blight", "leaf spot", "bacterial leaf blight", "bacterial leaf spot", "healthy"],
        ["3+3", "3+4", "4+3", "4+4"],
        ["+", "-"],
        ["?", "!", "a", "b", "."],
        ["None", "crack", "dent"],
    ],
)
def test_unusual_class_names_are_classes(tmp_path, names):
    assert set(classes(listed(tmp_path, ["label"], [[name] for name in names]))) == set(names)


def test_columns_of_0_and_1_with_several_classes_are_multi_label(tmp_path):
    with pytest.raises(UserError, match="multi-label"):
        read(listed(tmp_path, ["sea", "sun"], [(1, 0), (1, 1), (0, 1)] * 3))


def test_two_spellings_of_a_number(tmp_path):
    cells = [(label, group) for label in ("0", "1", "0.0", "1.00") for group in ("3", "3.0", "03")]
    found = read(listed(tmp_path, ["label", "group"], [*cells, ("1", "#N/A")]))
    assert (set(found.labels.values()), [*found.groups.values()]) == ({"0", "1"}, ["3"] * 12)
    listed(tmp_path, ["label"], [["1.0"], ["2.0"]])
    assert set(classes(tmp_path)) == {"1.0", "2.0"}, "a consistent table keeps its names"
    listed(tmp_path, ["label"], [["1.1"], ["1.10"], ["2"]])
    assert advised(tmp_path, "one class or two") == [{"1.10", "2"}, {"1.1", "1.10", "2"}]


def test_markers_of_missing_labels(tmp_path):
    markers, pets = ["#N/A", "nan", "?", "NULL", "-", "#REF!"], [["cat"], ["dog"]] * 4
    found = read(listed(tmp_path, ["label"], [[marker] for marker in markers] + pets))
    assert set(found.labels.values()) == set(PETS)
    assert [why.split("'")[1] for why in found.rejected.values()] == markers
    assert "nan" in classes(tmp_path, rename={"nan": "nan"})
    listed(tmp_path, ["label"], [["NA"], *pets])
    assert advised(tmp_path, "'NA'.*missing") == [set(PETS), {*PETS, "NA"}]


@pytest.mark.parametrize("packed", [False, True])
def test_class_folders_that_start_with_a_dot(tmp_path, packed):
    root = tmp_path / "set"
    for folder in (".22", ".308 Win", "9mm", ".net", ".ipynb_checkpoints", ".thumbnails"):
        save(root / folder / "1.jpg")
    root = tmp_path / shutil.make_archive(root, "zip", root) if packed else root
    assert set(classes(root)) == {".22", ".308 Win", "9mm"}
    assert [line.split()[0] for line in read(root).skipped] == [".net/"]


def with_masks(root, photo, mask):
    for label in PETS:
        for number in range(4):
            image = picture((label, number))
            save(root / photo.format(label, number), image)
            save(root / mask.format(label, number), image.convert("L").point(lambda v: v // 86))
    return root


@pytest.mark.parametrize(
    ("photo", "mask"),
    [
        ("images/{}_{}.jpg", "annotations/trimaps/{}_{}.png"),
        ("{}/images/{}.png", "{}/masks/{}.png"),
        ("{}/{}.png", "{}/{}_mask.png"),
        ("JPEGImages/{}/{}.jpg", "SegmentationClass/{}/{}.png"),
    ],
)
def test_masks_are_skipped(tmp_path, photo, mask):
    found = read(with_masks(tmp_path, photo, mask))
    assert set(found.labels) == {photo.format(label, n) for label in PETS for n in range(4)}
    assert set(found.labels.values()) == set(PETS)
    assert found.skipped[0].startswith("8 masks")


def test_masks_in_a_folder_of_any_name_and_images_of_face_masks(tmp_path):
    with_masks(tmp_path / "a", "bilder/{}_{}.jpg", "umrisse/{}_{}.png")
    assert advised(tmp_path / "a", "look like masks") == [set(PETS)]
    for name in ("mask/1.jpg", "mask/2.jpg", "no_mask/1.jpg", "no_mask/2.png"):
        save(tmp_path / "b" / name)
    assert classes(tmp_path / "b") == {"mask": 2, "no_mask": 2}


@pytest.mark.parametrize(
    "names",
    [
        [f"photo1_jpg.rf.{tag * 32}.jpg" for tag in "abc"],
        ["photo1.jpg", "photo1_flip.jpg", "photo1-rot90.png", "photo1_aug_3.jpg", "aug_photo1.jpg"],
        ["tom.jpg", "tom_horizontal_flip.jpg", "tom_new30degFlipLR.JPG"],
        ["a1.jpg", "cat_original_a1.jpg_0b9c7a52-1d5e-4c8e-9f3a-7c1d2e4f6a8b.jpg"],
    ],
)
def test_augmented_copies_are_grouped_by_their_names(names):
    others = {"photo2_flip.jpg": "cat", "dog/photo1.jpg": "dog", "car_mirror_1.jpg": "cat"}
    others |= {"car_mirror_2.jpg": "cat", "day1_rot_1.jpg": "rot", "day1_rot_2.jpg": "rot"}
    groups = named_copies(dict.fromkeys(names, "cat") | others)
    assert (sorted(groups), len(set(groups.values()))) == (sorted(names), 1)


def as_workbook(path, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)


def as_ods(path, rows):
    pd.DataFrame(rows).to_excel(path, engine="odf", header=False, index=False)


def records(rows):
    return [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]


def one_hot(rows):
    names = sorted({label for _, label in rows[1:]})
    return [("filename", *names), *((n, *(int(c == own) for c in names)) for n, own in rows[1:])]


TABLES = {
    "labels.csv": write,
    "excel.csv": lambda path, rows: write(path, [("Pets",), (), *rows], ";", "utf-8-sig"),
    "bare.csv": lambda path, rows: write(path, rows[1:]),
    "_classes.csv": lambda path, rows: write(path, one_hot(rows)),
    "metadata.tsv": lambda path, rows: write(path, rows, "\t"),
    "metadata.txt": lambda path, rows: write(path, rows, "\t"),
    "list.txt": lambda path, rows: write(path, rows[1:], " "),
    "book.xlsx": as_workbook,
    "book.ods": as_ods,
    "metadata.jsonl": lambda path, rows: path.write_text("\n".join(map(json.dumps, records(rows)))),
    "records.json": lambda path, rows: path.write_text(json.dumps(records(rows))),
    "by_name.json": lambda path, rows: path.write_text(json.dumps(dict(rows[1:]))),
}
FOLDERS = ["{c}/{n}.png", "a/{s}/{c}/{n}.png", "{c}/{s}/{n}.png", "{s}/{c}/images/{n}.png"]
NAMES = ["{c}.{n}.png", "{s}/{c}_{n}.png"]
LISTED = ["{p}_{n}.png", "images_part_{k}/x{n}.png", "{s}/x{n}.png"]


@pytest.mark.parametrize("seed", range(2))
def test_one_dataset_in_every_layout_and_table_gives_one_manifest(tmp_path, seed):
    """A new split depends on the paths, so all layouts get the first manifest as `keep_split`.

    Without `keep_split`, all table formats of one layout must still give the same split.
    """
    random = Random(seed)
    names = random.sample(["cat", "great dane", "Émeu", "l'âne", "b&w"], 3)
    truth = dict(enumerate(random.sample(names * 8, 24)))

    def manifest(layout, table=None, packing=None):
        root, by_folder = tmp_path / str(random.random()), {}
        for n, label in truth.items():
            split, prefix = ("train", "valid", "test")[n % 3], ("scan", "phone")[n % 2]
            path = root / layout.format(c=label, n=n, s=split, p=prefix, k=n % 2)
            save(path, Image.new("L", (n + 1, 1)))  # The width identifies the image.
            folder = path.parent if "{s}" in layout else root  # Each split gets a table.
            by_folder.setdefault(folder, []).append((path.name, label))
        for folder, rows in by_folder.items() if table else ():
            TABLES[table](folder / table, [("file_name", "label"), *random.sample(rows, len(rows))])
        path = tmp_path / shutil.make_archive(root, packing, root) if packing else root
        # With no title, nothing says whether a column or the name's prefix is the class.
        is_ambiguous = "{p}" in layout and table in ("bare.csv", "list.txt", "by_name.json")
        found = read(path, layout="table" if is_ambiguous else None)
        every = [one._replace(sha256=file_digest(root / one.path)) for one in found.samples()]
        spec, kept = SplitSpec(seed=0, mode="grouped", group_pattern=None), tmp_path / "kept.csv"
        splits = partition(every, spec).splits
        if not kept.exists():
            write(kept, [Placed._fields, *((p.path, p.sha256, splits[p.id]) for p in every)])
        shared = partition(every, spec, kept=EarlierSplit(kept).of(every)).splits
        assert not found.rejected | found.orphans, (layout, table)
        numbered = {Image.open(root / p.path).width - 1: p for p in every}
        return [
            {n: (p.label, each[p.id]) for n, p in numbered.items()} for each in (splits, shared)
        ]

    expected, _ = manifest(FOLDERS[0])
    assert {n: label for n, (label, _) in expected.items()} == truth
    for layout in FOLDERS + NAMES + LISTED:
        forms = TABLES if layout in LISTED else [None, None]
        first, *others = (manifest(layout, t, random.choice([None, "zip", "tar"])) for t in forms)
        assert first[1] == expected, layout
        assert others == [first] * len(others), layout
