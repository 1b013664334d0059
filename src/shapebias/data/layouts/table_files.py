"""The files that are tables of a set's images.

A spreadsheet (CSV, TSV or workbook) is assumed to be a label table. A list (text or JSON) is
usually something else, so it is used only if most of its rows refer to an image.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from pathlib import Path

from shapebias.common.errors import UserError
from shapebias.data.io import names
from shapebias.data.io.images import UnreadableImage
from shapebias.data.io.names import stem
from shapebias.data.io.trees import Tree
from shapebias.data.layouts.columns import Table, open_table
from shapebias.data.layouts.labelled import Labelled
from shapebias.data.layouts.matching import Matcher
from shapebias.data.layouts.parsing import NotATable, ParseError, parse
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


def likely_tables(tree: Tree, suffixes: Collection[str], with_splits: bool = True) -> list[str]:
    """Return the largest files with these suffixes, unless their names rule out labels."""
    sizes, stems = tree.sizes, set(map(stem, tree.images))
    files = [n for n in sizes if names.suffix(n) in suffixes and sizes[n] <= LARGEST_LIST]
    files = [name for name in files if not (stem(name) in stems or NO_LABELS.search(stem(name)))]
    files = [name for name in files if with_splits or not ONLY_SPLITS.search(stem(name))]
    return sorted(files, key=sizes.__getitem__)[-MOST_LISTS:]


class Tables:
    """The tables that list a set's images, and the files that failed to parse."""

    def __init__(self, tree: Tree, images: list[str], keys: LayoutKeys) -> None:
        self.tree, self.images, self.keys = tree, images, keys
        self.found: dict[str, Table] = {}
        self.unreadable: dict[str, tuple[bytes, str]] = {}  # each file's content and error
        self.passed_over: list[str] = []  # the errors of those that looked like label tables
        may_label = keys.implied_layout in (None, "table") or keys.names_a_table
        if may_label or (keys.class_folder and not keys.layout):
            self._open_spreadsheets()
            # `class_folder` overrules the spreadsheets that we understand, but not the others. A
            # list may still label a flat `val/`.
            self.found = self.found if may_label else {}
            if not (keys.table or self.with_labels()):
                self._open_lists()
        if keys.names_a_table and not self.found:
            errors = [*self.passed_over, *(error for _, error in self.unreadable.values())]
            raise UserError([*errors, "There are keys for a table, but no table. Set `table`."][0])

    @cached_property
    def match(self) -> Matcher:
        return Matcher(self.images)

    def with_labels(self, secondary: bool = False) -> dict[str, Table]:
        """Return the main or secondary tables with labels, and guesses only if all are guesses."""
        some = {n: t for n, t in self.found.items() if t.has_labels and t.is_secondary == secondary}
        return {name: table for name, table in some.items() if not table.is_guess} or some

    def read(self, some: Mapping[str, Table]) -> Labelled:
        return from_tables(some, self.images, self.match, self.keys)

    def overlap(self, some: Mapping[str, Table]) -> bool:
        """Return whether two tables label one image, unless they are for different splits."""
        if len(some) <= max(1, len(set(map(split_of_table, some)) - {None})):
            return False
        listed = [image for name in some for image in self.read({name: some[name]}).labels]
        return len(listed) > len(set(listed))

    def is_meant_for_labels(self, name: str) -> bool:
        is_named = "label" in stem(name).lower() and names.suffix(name) not in LIST_SUFFIXES
        return bool(self.keys.table) or is_named

    def not_understood(self) -> list[str]:
        """Return the errors of the unusable files, if together they describe most of the images."""
        sizes = {error: self._described(n, data) for n, (data, error) in self.unreadable.items()}
        errors = sorted(sizes, key=lambda error: -sizes[error])
        return errors if 2 * sum(sizes.values()) > len(self.images) else []

    def _described(self, name: str, data: bytes) -> int:
        """Estimate how many images an unusable file describes, by their names or by its rows."""
        if names.suffix(name) in BINARY_TABLES:  # Compression hides what is in it.
            return len(self.images)
        named = sum(self._by_word[word] for word in _words(data))
        if self._lines_name_images(data, alone=True):
            # One bare list of names holds no labels, but several, such as cat.txt and dog.txt, may.
            return 0 if PLAIN_LIST.search(stem(name)) else min(named, len(self.images) // 2)
        if self.found and names.suffix(name) in LIST_SUFFIXES:
            return named  # Its rows may belong to another list's file names, as in CUB-200.
        try:
            rows = [row.cells for sheet in parse(name, data).values() for row in sheet]
        except UserError:  # It may have a single column, or another separator or encoding.
            rows = [re.split("[,;|\t]", x) for x in re.findall("[^\r\n]+", data.decode("latin-1"))]
        repeats = (1 < len(set(cells)) <= len(rows) / 2 for cells in zip(*rows[1:], strict=False))
        has_row_each = len(rows) - 1 <= 1.5 * len(self.images) and any(repeats)
        return max(named, len(rows) - 1) if has_row_each else named

    @cached_property
    def _by_word(self) -> Counter[bytes]:
        """Count the images by file name, with and without its extension, unless it is a number."""
        words = (word for name in self.images for word in {posixpath.basename(name), stem(name)})
        return Counter(word.encode() for word in words if not word.isdigit())

    def _lines_name_images(self, data: bytes, alone: bool) -> bool:
        """Return whether most of the first lines name an image, and with `alone` nothing else."""
        lines = filter(None, map(bytes.strip, data[:10_000].replace(b"\0", b"").splitlines()))
        words = [re.split(rb"[/\\]", line)[-1:] if alone else _words(line) for line in lines]
        return 2 * sum(not self._by_word.keys().isdisjoint(each) for each in words) > len(words)

    def _set_aside(self, name: str, data: bytes, error: UserError, must_stop: bool = False) -> None:
        """Note a file that is no usable table, but stop if it seems to be a malformed one."""
        is_text = names.suffix(name) not in UNSUPPORTED | names.JSON_SUFFIXES
        is_table = isinstance(error, ParseError) or (is_text and isinstance(error, NotATable))
        is_table = is_table and self._lines_name_images(data, alone=False)
        if must_stop or (is_table and not self._lines_name_images(data, alone=True)):
            hint = " To ignore all tables, set `layout` to folders or names."
            raise UserError(f"{error}{'' if self.keys.table else hint}") from None
        self.unreadable[name] = data, str(error)

    def _open_spreadsheets(self) -> None:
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
        files = likely_tables(self.tree, LIST_SUFFIXES | UNSUPPORTED, bool(self.keys.split_column))
        for name, data in self._contents(files):
            try:
                self.found[name] = self._open_list(name, data)
            except UserError as error:
                self._set_aside(name, data, error)
                # A `labels.txt` with text in it may only name the classes.
                is_table = names.suffix(name) == ".jsonl" or not data.strip(b"\xef\xbb\xbf \t\r\n")
                if is_table and LABEL_FILE.search(stem(name)):
                    self.passed_over.append(str(error))

    def _open_list(self, name: str, data: bytes) -> Table:
        if names.suffix(name) in UNSUPPORTED:
            raise NotATable(f"{name} cannot be read as a label table. Save it as CSV.")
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
    data = data.replace(b"\0", b"")
    return {*re.split(rb"[/\\\t\r\n,;|<>:\"']+\s*", data), *data.split()}
