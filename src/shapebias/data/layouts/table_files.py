"""Finding the files that speak of a dataset's images."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from shapebias.common.errors import UserError, first_few
from shapebias.data.io import names
from shapebias.data.io.images import UnreadableImage
from shapebias.data.io.trees import Tree
from shapebias.data.layouts import cells, table
from shapebias.data.layouts.columns import Columns
from shapebias.data.layouts.labelled import Labelled
from shapebias.data.layouts.matching import Matcher
from shapebias.spec.config.datasets import LayoutKeys

OR_IGNORE = " (`layout: folders` or `layout: names` ignores tables.)"
LISTS = names.TEXT_SUFFIXES | names.JSON_SUFFIXES
UNREAD = frozenset({".xml", ".yaml", ".yml", ".dat", ".data", ".arff", ".parquet", ".feather"})
NO_LABELS = re.compile(r"(?i)submission|predict|result|output|credit|licen[cs]e|attribution|box")
ONLY_SPLITS = re.compile(r"(?i)partition|^splits?$|^train_test_split$|folds?$")
PLAIN_LIST = re.compile(r"(?i)train|val|test|list|files|images|all")
LABEL_FILE = re.compile(r"(?i)metadata|label|annotation")
MOST_LISTS, LARGEST_LIST = 20, 200_000_000


class Tables:
    """Spreadsheets are taken at their word. Text and JSON files must first prove to be tables."""

    def __init__(self, tree: Tree, images: Sequence[str], keys: LayoutKeys | None) -> None:
        self.takes_keys = keys is not None  # an extra test set and an audit's photos take none
        self.tree, self.images, self.keys = tree, images, (keys := keys or LayoutKeys())
        self.found: dict[str, Columns] = {}
        self.doubts: list[str] = []  # why a spreadsheet was passed over
        self.unread: dict[str, tuple[bytes, UserError]] = {}  # other files, each with its fault
        if keys.implied_layout in (None, "table") or keys.names_a_table:
            self._open_spreadsheets()
            if not (keys.table or self.labelling()):
                self._open_lists()
        elif keys.class_folder and not keys.layout:  # one may still label a flat `val/`
            self._open_lists()

    @cached_property
    def match(self) -> Matcher:
        return Matcher(self.images)

    def labelling(self, second_choice: bool = False) -> dict[str, Columns]:
        found = {n: c for n, c in self.found.items() if c.has_labels}
        found = {n: c for n, c in found.items() if c.is_second_choice == second_choice}
        if any(not columns.is_guess for columns in found.values()):
            return {name: columns for name, columns in found.items() if not columns.is_guess}
        return found

    def read(self, tables: Mapping[str, Columns]) -> Labelled:
        found = table.from_tables(tables, self.images, self.match)
        cells.drop_missing(found, self.keys)
        return found

    def overlap(self, tables: Mapping[str, Columns]) -> bool:
        """A table for each split or folder is no rival of the others."""
        if len(tables) <= max(1, len(set(map(table.own_split, tables)) - {None})):
            return False
        listed = [name for each in tables.items() for name in self.read(dict([each])).labels]
        return len(listed) > len(set(listed))

    def labels(self, tables: Mapping[str, Columns]) -> Labelled | None:
        if not self.keys.table and self.overlap(tables):
            raise UserError(f"Several tables list the images: {first_few(tables)}. Set `table`.")
        return self.read(tables) if tables else None

    def unread_listing(self) -> tuple[str, UserError] | None:
        """The first of some files that name most images, say more, and are no tables to us."""
        bases = {posixpath.basename(name) for name in self.images}
        stems = {base: posixpath.splitext(base)[0] for base in bases}
        listings: list[tuple[str, UserError, bool]] = []
        named: set[str] = set()
        for name, (data, fault) in self.unread.items():
            if names.suffix(name) in (".parquet", ".feather"):  # compressed, and always a table
                return name, fault
            # Only to find names in it, whatever its encoding. Nothing is taken from this text.
            text = data.replace(b"\0", b"").decode(errors="ignore")
            words = set(re.split(r"[/\\\t\r\n,;|<>:\"']+\s*", text)) | set(text.split())
            own = {b for b, s in stems.items() if b in words or (s in words and not s.isdigit())}
            first_lines = text.splitlines()[:50]
            is_bare = 2 * sum(bool(self.match(line)) for line in first_lines) > len(first_lines)
            if own and not (is_bare and PLAIN_LIST.search(_stem(name))):
                listings.append((name, fault, is_bare))
                named |= own
        # One bare list only lists. Several, as cat.txt and dog.txt, sort the images.
        if 2 * len(named) > len(bases) and (len(listings) > 1 or not listings[0][2]):
            return listings[0][:2]
        return None

    def _open_spreadsheets(self) -> None:
        for name, data in self._spreadsheets():
            try:
                self.found[name] = table.open_table(name, data, self.match, self.keys)
            except UserError as error:
                if self.is_meant(name) or not isinstance(error, table.NoImageListed):
                    raise UserError(f"{error}{'' if self.keys.table else OR_IGNORE}") from None
                self.doubts.append(str(error))
                self.unread[name] = data, error

    def is_meant(self, name: str) -> bool:
        """Whether the user or its name says that it holds the labels."""
        is_named = "label" in posixpath.basename(name).lower() and names.suffix(name) not in LISTS
        return bool(self.keys.table) or is_named

    def _open_lists(self) -> None:
        sizes, stems = self.tree.sizes, {_stem(name) for name in self.tree.images}
        files = [
            name
            for name in sizes
            if names.suffix(name) in LISTS | UNREAD and sizes[name] <= LARGEST_LIST
            if _stem(name) not in stems and not NO_LABELS.search(_stem(name))
            if self.keys.split_column or not ONLY_SPLITS.search(_stem(name))
        ]
        for name, data in self._contents(sorted(files, key=sizes.__getitem__)[-MOST_LISTS:]):
            try:
                if names.suffix(name) in UNREAD:
                    raise UserError(f"{name} is in a form that shapebias does not read.")
                columns = table.open_table(name, data, self.match, self.keys)
                table.from_tables({name: columns}, self.images, self.match)  # a trial
            except UserError as error:
                self.unread[name] = data, error
                if _promises_labels(name, data):
                    self.doubts.append(str(error))
                continue
            if columns.is_guess and not columns.could_be_classes(columns.label or 0, False):
                columns = columns._replace(label=None, is_guess=False)
            if 2 * sum(bool(self.match(row(columns.id))) for row in columns.rows) > len(
                columns.rows
            ):
                self.found[name] = columns._replace(is_second_choice=True)

    def _spreadsheets(self) -> Iterator[tuple[str, bytes]]:
        tree = self.tree
        inside = [
            name
            for name in tree.sizes
            if names.suffix(name) in names.TABLE_SUFFIXES and "submission" not in name.lower()
            if not self.keys.table
        ]
        for wanted in self.keys.table:
            if fits := [n for n in tree.sizes if f"/{n}".endswith(f"/{wanted.as_posix()}")]:
                inside.append(min(fits, key=len))
            elif wanted.is_file():
                yield wanted.as_posix(), wanted.read_bytes()
            else:
                raise UserError(
                    f"The table {wanted} is neither in {tree.root} nor in {Path.cwd()}."
                )
        yield from self._contents(inside)

    def _contents(self, files: list[str]) -> Iterator[tuple[str, bytes]]:
        for name, load in self.tree.read(files):
            try:
                yield name, load()
            except UnreadableImage as error:
                raise UserError(f"{name}: {error}") from error


def _promises_labels(name: str, data: bytes) -> bool:
    """A `labels.txt` with text in it may only name the classes."""
    if names.suffix(name) == ".jsonl" or not data.strip(b"\xef\xbb\xbf \t\r\n"):
        return bool(LABEL_FILE.search(_stem(name)))
    return False


def _stem(name: str) -> str:
    return posixpath.splitext(posixpath.basename(name))[0]
