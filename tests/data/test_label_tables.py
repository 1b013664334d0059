"""An untidy table gives the clean table's labels, or a clear error."""

import csv
import io
import re
from itertools import product
from random import Random

import openpyxl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from support import save

from shapebias.common.errors import UserError
from shapebias.data.io.opening import open_tree
from shapebias.data.layouts.columns import open_table
from shapebias.data.layouts.matching import Matcher
from shapebias.data.layouts.recognise import find_labelled
from shapebias.data.layouts.rows import from_tables
from shapebias.spec.config.datasets import LayoutKeys

LABELS = {
    "train/007.jpg": "NA",
    "train/Ab.JPG": "None",
    "train/c.1.png": "007",
    "train/é.jpg": "a, b",
}
CLEAN = 'id,label\n007,NA\nAb,None\nc.1,007\né,"a, b"\n'


@pytest.fixture
def read(tmp_path):
    for name in LABELS:
        save(tmp_path / name)

    def run(content=None, name="labels.csv", **keys):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return find_labelled(open_tree(tmp_path), LayoutKeys(**keys))

    return run


def workbook(**sheets):
    book, data = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(data)
    return data.getvalue()


FORMS = {
    "clean": CLEAN,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "semicolons": "sep=;\nID;Label\n007;NA\nAb;None\nc.1;007\né;a, b",
    "tabs": "File Name\tCLASS\n007\tNA\nAb\tNone\nc.1\t007\né\ta, b\n",
    "title and blanks": "My pets,\nExported,today\n,\n\n" + CLEAN.replace("\n", "\n,\n"),
    "no header": CLEAN.partition("\n")[2],
    "header in French": CLEAN.replace("id,label", "fichier,espèce"),
    "spaces": 'id , label\n 007 , NA\u00a0\nAb, None\nc.1, 007\né, "a, b"\n',
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "index and notes": ',note,label,id\n0,x,NA,007\n1,,None,Ab\n2,y,007,c.1\n3,,"a, b",é\n',
    "mangled ids": 'id,label\n7,NA\naB.jpg,None\nC.1.PNG,007\ne\u0301,"a, b"\n',
    "paths": 'path,label\n./train/007.jpg,NA\nC:\\d\\train\\Ab.JPG,None\n/x/c.1.png,007\né,"a, b"',
    "repeated": CLEAN + CLEAN,
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_one_table(read, form):
    found = read(FORMS[form])
    assert (found.labels, found.rejected, found.orphans) == (LABELS, {}, {})


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize(
    "labels",
    [
        ["great dane", "big cat"],
        ["tench, Tinca tinca", "shark, white"],
        ["1,5", "2,5"],
        ["l'âne", "'x'", "a 'b', 'c'"],
        ['12" disc', 'the "big" one'],
        ["a;b", "c"],
    ],
)
def test_punctuation_in_labels_does_not_hide_the_separator(labels, separator):
    for count, title, blank, padding in product((4, 40), (0, 1), (0, 1), (0, 2)):
        truth = {f"im{n}.jpg": labels[n * len(labels) // count] for n in range(count)}
        lines = [["My pets, 2024"], ["Exported", "today"], []] * title + [["id", "label"]]
        for row in truth.items():
            lines += [[*row] + [""] * padding] + [["", ""]] * blank
        text, match, keys = io.StringIO(), Matcher(list(truth)), LayoutKeys()
        csv.writer(text, delimiter=separator).writerows([*lines, ["End of table"]])
        table = open_table("t.csv", text.getvalue().encode(), match, keys)
        assert from_tables({"t.csv": table}, list(truth), match, keys).labels == truth


ROWS = [["Pets"], [], ["ID", "Label"], [7, "NA"], ["Ab", "None"], ["c.1", "007"], ["é", "a, b"]]


def test_a_workbook(read):
    assert read(workbook(notes=[["a", "b"]], pets=ROWS), "Pets.xlsx").labels == LABELS
    with pytest.raises(UserError, match="Set `sheet`"):
        read(workbook(old=[["id", "x"], *([r[0], 1] for r in ROWS[3:])], new=ROWS), "Pets.xlsx")
    assert read(sheet="new").labels == LABELS
    assert set(read(sheet="old").labels.values()) == {"1"}


def test_a_table_outside_the_dataset(read, tmp_path_factory):
    path = tmp_path_factory.mktemp("elsewhere") / "pets.csv"
    path.write_text(CLEAN)
    assert read(table=str(path)).labels == LABELS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("cp1252"), "not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.replace('"', ""), "split.*quote"),
        (CLEAN.replace('"', "") + "gone,x\n" * 60, "line 5.*more cells"),
        (CLEAN.replace("None", '"None'), "line 3 .*quotation"),
        (CLEAN.replace(",", "|"), "commas, semicolons or tabs"),
        ("id,size,colour\n007,1,red\nAb,2,blue\n", "`label_column`.*'size', 'colour'"),
        ("id,label,class\n007,1,red\nAb,2,blue\n", "`label_column`.*'label', 'class'"),
        ("id,file,label\n007,Ab,red\nAb,007,blue\n", "`id_column`.*'id', 'file'"),
        ("", "cannot be split"),
        ("id\n007\nAb\n", "cannot be split"),
        ("id,label\n", "no column.*images"),
    ],
)
def test_an_invalid_table_stops_and_names_the_cause(read, content, message):
    with pytest.raises(UserError, match=message):
        read(content)


def test_missing_and_conflicting_rows_are_reported(read):
    found = read("id,label\ngone,x\n007,x\n7,z\nAb,x\nAb,y\nc.1,\n")
    assert found.labels == {"train/007.jpg": "x"}
    assert set(found.orphans) == {"gone", "7"}
    causes = {"train/Ab.JPG": "'x', 'y'", "train/c.1.png": "no label", "train/é.jpg": "no row"}
    assert found.rejected.keys() == causes.keys()
    assert all(cause in found.rejected[name] for name, cause in causes.items())


def test_dog_breeds_unlabelled_test_folder_and_sample_submission(read, tmp_path):
    save(tmp_path / "test/007.jpg")
    (tmp_path / "sample_submission.csv").write_text("id,pug\n007,0.5\n")
    found = read(CLEAN.replace("label", "breed"))
    assert (found.labels, found.rejected) == (LABELS, {})


def test_group_and_split_columns(read):
    text = "id,label,patient,split\n007,a,p1,Train\nAb,b,p1,valid\nc.1,a,p2,test\né,b,,train\n"
    found = read(text, group_column="Patient")
    assert list(found.groups.values()) == ["p1", "p1", "p2"]
    assert list(found.official.values()) == ["train", "val", "test", "train"]
    assert read(text.replace("patient", "Group")).groups == found.groups
    with pytest.raises(UserError, match="Did you mean 'Group'"):
        read(group_column="grop")


def test_one_table_for_each_split_but_not_two_for_the_same_images(read, tmp_path):
    save(tmp_path / "test/007.jpg")
    read(CLEAN, "train.csv")
    found = read("id,label\n007,None\n", "test.csv")
    assert found.labels == LABELS | {"test/007.jpg": "None"}
    with pytest.raises(UserError, match="Set `table`"):
        read(CLEAN, "corrected.csv")
    assert read(table="corrected.csv").labels == LABELS


def test_a_table_that_disagrees_with_the_class_folders_stops(tmp_path):
    for name in ("cat/1.jpg", "cat/2.jpg", "dog/3.jpg"):
        save(tmp_path / name)
    for rows in ("1,cat\n2,dog\n3,dog", "1,dog\n2,dog\n3,cat"):
        (tmp_path / "x.csv").write_text(f"id,label\n{rows}")
        with pytest.raises(UserError, match=r"(?s)`layout: folders`.*`layout: table`"):
            find_labelled(open_tree(tmp_path))
    assert (
        find_labelled(open_tree(tmp_path), LayoutKeys(layout="table")).labels["dog/3.jpg"] == "cat"
    )


names = st.text(st.sampled_from(list("ab07 ,;\"'=$é{}")), min_size=1, max_size=6).map(str.strip)
# Another test covers numbers with a decimal comma, such as `7,0`, which is the class `7`.
names = names.filter(lambda name: not re.fullmatch(r"\d*,\d*", name))


@given(st.lists(names.filter(bool), min_size=1, max_size=20), st.sampled_from(",;\t"), st.randoms())
@example([";0"], "\t", Random(0))
def test_every_image_is_placed_once_whatever_the_order(labels, delimiter, random):
    truth = {f"set/img{number}.jpg": label for number, label in enumerate(labels)}
    images, rows = [*truth, "set/unlisted.jpg"], [(k[4:-4], v) for k, v in truth.items()]
    random.shuffle(images)
    random.shuffle(rows)
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("id", "label"), *rows])
    match = Matcher(images)
    try:
        table = open_table("t.csv", text.getvalue().encode(), match, LayoutKeys())
    except UserError:
        # Unquoted semicolons in the rows of a comma-separated file may be taken for the separator.
        assert delimiter == ","
        assert any(";" in label for label in labels)
        return
    found = from_tables({"t.csv": table}, images, match, LayoutKeys())
    assert (found.labels, list(found.rejected)) == (truth, ["set/unlisted.jpg"])


def numbered(root, *folders, count=6):
    for folder in folders:
        for number in range(count):
            save(root / folder / f"{number}.jpg")


def rows(header, *cells, count=6):
    lines = [",".join(str(cell(n)) for cell in cells) for n in range(count)]
    return "\n".join([header, *lines])


def pet(number):
    return ("cat", "dog")[number % 2]


@pytest.mark.parametrize(
    ("name", "folder"),
    [("train.csv", "train"), ("labels.csv", "train"), ("test.csv", "test"), ("test/x.csv", "test")],
)
def test_rows_never_label_the_other_folders_images_of_the_same_number(tmp_path, name, folder):
    numbered(tmp_path, "train", "test")
    (tmp_path / folder / "3.jpg").unlink()
    (tmp_path / name).write_text(rows("id,label", str, pet))
    found = find_labelled(open_tree(tmp_path))
    assert found.labels == {f"{folder}/{n}.jpg": pet(n) for n in (0, 1, 2, 4, 5)}
    assert list(found.orphans) == ["3"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (rows("id,Foto,label", str, lambda n: f"{5 - n}.jpg", pet), "set `id_column`"),
        (rows("id,label,note", str, lambda _: "", pet), "'label' is empty"),
        (rows("id,group", str, pet), "has no label column"),
        (rows("id,label,note", str, pet, lambda n: '"big' * (n == 2)), "line 4 .*quotation"),
    ],
)
def test_a_doubtful_column_stops_the_study(tmp_path, text, message):
    numbered(tmp_path, "train")
    (tmp_path / "table.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        find_labelled(open_tree(tmp_path))


@pytest.mark.parametrize(
    "text",
    ["Batch,2\n" + rows("label,id", pet, str), rows(",fname,label", lambda n: 5 - n, str, pet)],
)
def test_numbers_in_a_title_or_an_index_are_not_ids(tmp_path, text):
    numbered(tmp_path, "train", "test")
    (tmp_path / "train.csv").write_text(text)
    (tmp_path / "test.csv").write_text(rows("id,site", str, lambda n: f"site{n % 2}"))
    assert find_labelled(open_tree(tmp_path)).labels == {f"train/{n}.jpg": pet(n) for n in range(6)}


def test_a_table_can_give_only_the_groups_of_class_folders(tmp_path):
    numbered(tmp_path, "cat", "dog", count=1)
    for title, keys in (("group", {}), ("site", {"group_column": "site"})):
        (tmp_path / "about.csv").write_text(f"file,{title},date\ncat/0,a,x\ndog/0,b,y")
        found = find_labelled(open_tree(tmp_path), LayoutKeys(**keys))
        assert (list(found.labels.values()), list(found.groups.values())) == (
            ["cat", "dog"],
            ["a", "b"],
        )
    (tmp_path / "about.csv").unlink()
    with pytest.raises(UserError, match="no table"):
        find_labelled(open_tree(tmp_path), LayoutKeys(group_column="site"))
