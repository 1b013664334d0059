"""This module finds and opens the tables that list a dataset's images.

A spreadsheet (CSV, TSV or workbook) is assumed to be a label table. A text or JSON file is usually
something else, so it is used only if most of its rows refer to an image.
"""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from shapebias.common.errors import UserError
from shapebias.data.io import names
from shapebias.data.io.images import UnreadableImage
from shapebias.data.io.trees import Tree
from shapebias.data.layouts.columns import Table, open_table
from shapebias.data.layouts.labelled import Labelled
from shapebias.data.layouts.matching import Matcher
from shapebias.data.layouts.parsing import NotATable, ParseError
from shapebias.data.layouts.rows import from_tables, split_of_table
from shapebias.spec.config.datasets import LayoutKeys

LIST_SUFFIXES = names.TEXT_SUFFIXES | names.JSON_SUFFIXES
BINARY_TABLES = (".parquet", ".feather")
UNSUPPORTED = frozenset({".xml", ".yaml", ".yml", ".dat", ".data", ".arff", *BINARY_TABLES})
# These patterns are looked for in a file's name.
NO_LABELS = re.compile(r"(?i)submission|predict|result|output|credit|licen[cs]e|attribution|box")
ONLY_SPLITS = re.compile(r"(?i)partition|^splits?$|^train_test_split$|folds?$")
PLAIN_LIST = re.compile(r"(?i)train|val|test|list|files|images|all")
LABEL_FILE = re.compile(r"(?i)metadata|label|annotation")
MOST_LISTS, LARGEST_LIST = 20, 200_000_000


class Tables:
    """This holds the tables that list a dataset's images, and the files that failed to parse."""

    def __init__(self, tree: Tree, images: Sequence[str], keys: LayoutKeys) -> None:
        self.tree, self.images, self.keys = tree, images, keys
        self.found: dict[str, Table] = {}
        self.unreadable: dict[str, tuple[bytes, str]] = {}  # each file's content and error
        self.passed_over: list[str] = []  # the errors of those that looked like label tables
        if keys.implied_layout in (None, "table") or keys.names_a_table:
            self._open_spreadsheets()
            if not (keys.table or self.with_labels()):
                self._open_lists()
        elif keys.class_folder and not keys.layout:  # A list may still label a flat `val/`.
            self._open_lists()
        if keys.names_a_table and not self.found:
            errors = [*self.passed_over, *(error for _, error in self.unreadable.values())]
            raise UserError([*errors, "There are keys for a table, but no table. Set `table`."][0])

    @cached_property
    def match(self) -> Matcher:
        return Matcher(self.images)

    @property
    def problems(self) -> list[str]:
        return [f"{name}: {table.problem}" for name, table in self.found.items() if table.problem]

    def with_labels(self, secondary: bool = False) -> dict[str, Table]:
        """Return the main tables that have labels, or the secondary ones if `secondary` is set.

        A secondary table, such as a text or JSON file, has lower priority than folders and file
        names. Tables whose label column was only guessed are returned only if there are no others.
        """
        some = {n: t for n, t in self.found.items() if t.has_labels and t.is_secondary == secondary}
        return {name: table for name, table in some.items() if not table.is_guess} or some

    def read(self, some: Mapping[str, Table]) -> Labelled:
        """Label the images by the rows of the given tables."""
        return from_tables(some, self.images, self.match, self.keys)

    def overlap(self, some: Mapping[str, Table]) -> bool:
        """Return whether two of the given tables label the same image.

        Tables for different splits, such as `train.csv` and `test.csv`, never count as overlapping.
        """
        if len(some) <= max(1, len(set(map(split_of_table, some)) - {None})):
            return False
        listed = [image for name in some for image in self.read({name: some[name]}).labels]
        return len(listed) > len(set(listed))

    def is_meant_for_labels(self, name: str) -> bool:
        """Return whether a file is clearly meant to hold labels.

        That is so if the user chose the tables with the `table` setting, or if the file is a
        spreadsheet with "label" in its name.
        """
        is_named = "label" in _stem(name).lower() and names.suffix(name) not in LIST_SUFFIXES
        return bool(self.keys.table) or is_named

    def unreadable_listings(self) -> list[str]:
        """Return error messages for the unreadable files that may hold the labels.

        Files are suspected of that if together they mention most of the images.
        """
        errors, named, says_more = [], set[str](), False
        for name, (data, error) in self.unreadable.items():
            if names.suffix(name) in BINARY_TABLES:  # Compression hides the names in it.
                return [error]
            own = {self._by_word[word] for word in _words(data) if word in self._by_word}
            is_bare = self._lines_name_images(data, alone=True)
            if own and not (is_bare and PLAIN_LIST.search(_stem(name))):
                errors.append(f"{name} lists the images, but cannot be read: {error}")
                named, says_more = named | own, says_more or not is_bare
        # One bare list of names holds no labels, but several, such as cat.txt and dog.txt, may.
        names_most = named and 2 * len(named) > len(set(self._by_word.values()))
        return errors if names_most and (says_more or len(errors) > 1) else []

    @cached_property
    def _by_word(self) -> dict[bytes, str]:
        """Map each image's file name, with and without its extension, to the full file name.

        Keys that are only a number, such as `12` for `12.jpg`, are left out.
        """
        bases = map(posixpath.basename, self.images)
        return {w.encode(): base for base in bases for w in (base, _stem(base)) if not w.isdigit()}

    def _lines_name_images(self, data: bytes, alone: bool) -> bool:
        """Return whether most of a file's first lines contain the name of an image.

        With `alone`, a line counts only if it holds nothing but the image's path.
        """
        lines = filter(None, map(bytes.strip, data[:10_000].replace(b"\0", b"").splitlines()))
        words = [re.split(rb"[/\\]", line)[-1:] if alone else _words(line) for line in lines]
        return 2 * sum(not self._by_word.keys().isdisjoint(each) for each in words) > len(words)

    def _set_aside(self, name: str, data: bytes, error: UserError, must_stop: bool = False) -> None:
        """Remember a file that could not be parsed as a table, so that labelling can go on.

        Raise a `UserError` instead if the file seems to be a malformed label table, or with
        `must_stop`.
        """
        is_text = names.suffix(name) not in UNSUPPORTED | names.JSON_SUFFIXES
        is_table = isinstance(error, ParseError) or (is_text and isinstance(error, NotATable))
        is_table = is_table and self._lines_name_images(data, alone=False)
        if must_stop or (is_table and not self._lines_name_images(data, alone=True)):
            hint = " To ignore all tables, set `layout` to folders or names."
            raise UserError(f"{error}{'' if self.keys.table else hint}") from None
        self.unreadable[name] = data, str(error)

    def _open_spreadsheets(self) -> None:
        """Open the label tables given in the user's `table` setting.

        Without that setting, open every spreadsheet in the dataset.
        """
        tree, contents = self.tree, {}
        inside = [n for n in tree.sizes if names.suffix(n) in names.TABLE_SUFFIXES]
        inside = [] if self.keys.table else [n for n in inside if "submission" not in n.lower()]
        for path in self.keys.table:
            if fits := [name for name in tree.sizes if f"/{name}".endswith(f"/{path.as_posix()}")]:
                inside.append(min(fits, key=len))
            elif path.is_file():
                contents[path.as_posix()] = path.read_bytes()
            else:
                raise UserError(f"The table {path} is neither in {tree.root} nor in {Path.cwd()}.")
        for name, data in (*contents.items(), *self._contents(inside)):
            try:
                self.found[name] = open_table(name, data, self.match, self.keys)
            except UserError as error:
                must_stop = self.is_meant_for_labels(name) or not isinstance(error, NotATable)
                self._set_aside(name, data, error, must_stop)
                self.passed_over.append(str(error))

    def _open_lists(self) -> None:
        """Open the largest text and JSON files, and keep those that are tables of the images."""
        sizes, stems = self.tree.sizes, {_stem(name) for name in self.tree.images}
        files = [
            name
            for name in sizes
            if names.suffix(name) in LIST_SUFFIXES | UNSUPPORTED and sizes[name] <= LARGEST_LIST
            if _stem(name) not in stems and not NO_LABELS.search(_stem(name))
            if self.keys.split_column or not ONLY_SPLITS.search(_stem(name))
        ]
        for name, data in self._contents(sorted(files, key=sizes.__getitem__)[-MOST_LISTS:]):
            try:
                self.found[name] = self._open_list(name, data)
            except UserError as error:
                self._set_aside(name, data, error)
                # A `labels.txt` with text in it may only name the classes.
                is_table = names.suffix(name) == ".jsonl" or not data.strip(b"\xef\xbb\xbf \t\r\n")
                if is_table and LABEL_FILE.search(_stem(name)):
                    self.passed_over.append(str(error))

    def _open_list(self, name: str, data: bytes) -> Table:
        """Open a text or JSON file as a low-priority label table, or else raise an error."""
        if names.suffix(name) in UNSUPPORTED:
            raise NotATable(f"{name} is in a format that shapebias does not read.")
        table = open_table(name, data, self.match, self.keys)
        self.read({name: table})  # This checks every row.
        if 2 * sum(bool(self.match(row(table.id))) for row in table.rows) <= len(table.rows):
            raise NotATable(f"Most rows of {name} name no image. To use it anyway, set `table`.")
        if table.is_guess and not table.could_be_classes(table.label or 0, strict=True):
            table = table._replace(label=None, is_guess=False)
        return table._replace(is_secondary=True)

    def _contents(self, files: list[str]) -> Iterator[tuple[str, bytes]]:
        for name, load in self.tree.read(files):
            try:
                yield name, load()
            except UnreadableImage as error:
                raise UserError(f"{name}: {error}") from error


def _words(data: bytes) -> set[bytes]:
    """Split the bytes of any file into words, each of which could be the name of an image."""
    data = data.replace(b"\0", b"")
    return {*re.split(rb"[/\\\t\r\n,;|<>:\"']+\s*", data), *data.split()}


def _stem(name: str) -> str:
    return posixpath.splitext(posixpath.basename(name))[0]
