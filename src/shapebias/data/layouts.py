"""Recognising how a dataset's folder gives each image its label."""

import csv
import posixpath
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from shapebias.data.listing import is_image, list_files, without_wrapper
from shapebias.errors import UserError, some

SPLIT_FOLDERS = frozenset(
    {"train", "training", "val", "valid", "validation", "test", "testing", "test1"}
)
TEST_FOLDERS = frozenset({"test", "testing", "test1"})
LABELLED_NAME = re.compile(r"([^.]+)\.\d+\.\w+")
LABEL_TABLE = "labels.csv"


@dataclass(frozen=True)
class Labelled:
    """A dataset's images, by path relative to its folder."""

    layout: str
    labels: dict[str, str]
    rejected: dict[str, str] = field(default_factory=dict)


def find_labelled(root: Path) -> Labelled:
    files = list_files(root)
    images = [name for name in files if is_image(name)]
    if not images:
        raise UserError(f"{root} holds no images (JPEG, PNG, WebP, BMP, GIF or TIFF).")
    tables = [name for name in files if posixpath.basename(name).lower() == LABEL_TABLE]
    if len(tables) > 1:
        raise UserError(f"{root} holds several label tables: {some(tables)}. Keep one.")
    if tables:
        return _from_table(root / tables[0], images)
    return _from_names(images) or _from_folders(root, images)


def _parent(name: str) -> str:
    return posixpath.basename(posixpath.dirname(name))


def _in_test_folder(name: str) -> bool:
    return _parent(name).lower() in TEST_FOLDERS


def _from_table(table: Path, images: list[str]) -> Labelled:
    rows = _read_table(table)
    labels: dict[str, str] = {}
    rejected: dict[str, str] = {}
    owners: dict[str, str] = {}
    for name in images:
        base = posixpath.basename(name)
        key = next((k for k in (name, base, posixpath.splitext(base)[0]) if k in rows), None)
        if key is None:
            if not _in_test_folder(name):
                rejected[name] = f"no row in {table.name}"
        elif owners.setdefault(key, name) != name:
            raise UserError(f"{table}: the id '{key}' fits both {owners[key]} and {name}.")
        elif len(rows[key]) > 1:
            rejected[name] = f"conflicting labels in {table.name}: {some(rows[key])}"
        elif rows[key] == {""}:
            rejected[name] = f"empty label in {table.name}"
        else:
            (labels[name],) = rows[key]
    if not labels:
        raise UserError(f"{table}: no id in the first column is the name of a labelled image.")
    rejected |= dict.fromkeys(rows.keys() - owners, f"a row in {table.name} with no image")
    return Labelled(f"labels in {table.name}", labels, rejected)


def _read_table(table: Path) -> dict[str, set[str]]:
    try:
        with table.open(encoding="utf-8-sig", newline="") as file:
            lines = [[cell.strip() for cell in row] for row in csv.reader(file, strict=True)]
    except (UnicodeError, csv.Error) as error:
        raise UserError(f"{table} is not a UTF-8 CSV file: {error}") from error
    rows: dict[str, set[str]] = defaultdict(set)
    for number, line in enumerate(lines, start=1):
        if any(line) and len(line) != 2:
            raise UserError(f"{table}, line {number}: expected 'id,label' with one comma.")
    for key, label in [line for line in lines if any(line)][1:]:
        rows[key].add(label)
    return dict(rows)


def _from_names(images: list[str]) -> Labelled | None:
    """Labels such as `cat.12.jpg`, where no folder could be a class."""
    matches = {name: LABELLED_NAME.fullmatch(posixpath.basename(name)) for name in images}
    labels = {name: match[1] for name, match in matches.items() if match}
    others = [name for name in images if name not in labels and not _in_test_folder(name)]
    if len(labels) <= len(others):
        return None
    if any(_class_of(name) for name in without_wrapper(list(labels))):
        return None
    rejected = dict.fromkeys(others, "no label in its name")
    return Labelled("labels in file names", labels, rejected)


def _class_of(name: str) -> str | None:
    """The first folder of a name, not counting a split's folder above it."""
    folders = name.split("/")[:-1]
    if folders and folders[0].lower() in SPLIT_FOLDERS:
        folders = folders[1:]
    return folders[0] if folders else None


def _from_folders(root: Path, images: list[str]) -> Labelled:
    placed = [
        name for name in images if _parent(name) and _parent(name).lower() not in SPLIT_FOLDERS
    ]
    # An image beside the class folders, such as a cover picture, is in no class.
    holders = {str(above) for name in placed for above in PurePosixPath(name).parents[1:]}
    wrapper = posixpath.commonpath([posixpath.dirname(name) for name in placed] or [""])
    placed = [n for n in placed if posixpath.dirname(n) != wrapper or wrapper not in holders]
    if len({_parent(name) for name in placed}) < 2:
        raise UserError(
            f"{root}: cannot tell the images' classes, as they are in "
            f"{some({posixpath.dirname(name) or 'the folder itself' for name in images})}. "
            "Put them in one folder per class, name them like cat.12.jpg, or add a "
            f"{LABEL_TABLE} with the columns id,label."
        )
    labels = {}
    for name, inner in zip(placed, without_wrapper(placed), strict=True):
        if (label := _class_of(inner)) != _parent(name):
            raise UserError(
                f"{root}: the class of {name} could be '{label}' or '{_parent(name)}'. Point "
                "`path:` at the folder that holds the class folders, with the images directly "
                "inside those."
            )
        labels[name] = _parent(name)
    labels |= _classes_named_like_splits(root, images, labels)
    loose = [name for name in images if name not in labels and not _in_test_folder(name)]
    return Labelled("class folders", labels, dict.fromkeys(loose, "not in a class folder"))


def _classes_named_like_splits(
    root: Path, images: list[str], labels: dict[str, str]
) -> dict[str, str]:
    """`train` beside `car` and `bus` is a class. `test` beside them could be anything."""
    levels = {PurePosixPath(name).parents[1] for name in labels}
    beside = [
        name
        for name in images
        if _parent(name).lower() in SPLIT_FOLDERS and PurePosixPath(name).parents[1] in levels
    ]
    if unclear := {posixpath.dirname(name) for name in beside if _parent(name).lower() != "train"}:
        raise UserError(
            f"{root}: {some(unclear)} lies beside the class folders, so it could be a class or "
            "unlabelled images. Rename it if it is a class, and otherwise move it away."
        )
    return {name: _parent(name) for name in beside}
