"""A table file as rows of text."""

import csv
import io
import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from python_calamine import CalamineError, CalamineWorkbook

from shapebias.common.errors import UserError
from shapebias.data.io.names import JSON_SUFFIXES, TEXT_SUFFIXES, suffix
from shapebias.data.layouts.labelled import clean

DELIMITERS = ",;\t"


class BrokenTable(UserError):
    """It is surely meant as text or as a table, and cannot be opened as one."""


class SheetRow(NamedTuple):
    number: int
    cells: list[str]

    def __call__(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


class Sheet(NamedTuple):
    name: str | None  # None for a text file
    rows: list[SheetRow]  # without the blank ones
    fault: str | None = None  # why a text file's rows end early


def read_sheets(name: str, data: bytes) -> list[Sheet]:
    """A workbook's sheets, or a text file as each delimiter would cut it."""
    if (kind := suffix(name)) in (".csv", ".tsv", *TEXT_SUFFIXES, *JSON_SUFFIXES):
        try:
            text = data.decode("utf-8-sig")
        except UnicodeError as error:
            raise BrokenTable(f"{name} is not UTF-8. Save it as 'CSV UTF-8' or .xlsx.") from error
        if kind in JSON_SUFFIXES:
            return [_records(name, text)]
        return [_cut(text, delimiter) for delimiter in DELIMITERS + " " * (kind in TEXT_SUFFIXES)]
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        return [
            Sheet(title, list(_rows(book.get_sheet_by_name(title).to_python(False))))
            for title in book.sheet_names
        ]
    except CalamineError as error:
        raise UserError(f"{name} cannot be read as a workbook: {error}") from error


def _cut(text: str, delimiter: str) -> Sheet:
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows, first = [], 1
    try:
        for cells in reader:
            if any(cleaned := [clean(cell) for cell in cells]):
                rows.append(SheetRow(first, cleaned))
            first = reader.line_num + 1
    except csv.Error as error:
        return Sheet(None, rows, f"line {first}: {error}; is a quotation mark left open?")
    return Sheet(None, rows)


def _records(name: str, text: str) -> Sheet:
    """A record or a list on each line; or in one file, a list of those or labels by name."""
    try:
        lines = [text] if suffix(name) == ".json" else filter(str.strip, text.split("\n"))
        items = list(map(json.loads, lines))
    except (ValueError, RecursionError) as error:
        kind = UserError if suffix(name) == ".json" else BrokenTable  # JSON may be anything
        raise kind(f"{name} is not JSON: {error}.") from error
    if suffix(name) == ".json":
        (whole,) = items
        if isinstance(whole, dict):
            first, *others = [*whole.values()] or [[]]
            whole = first if isinstance(first, list) and not others else _by_name(whole)
        items = whole if isinstance(whole, list) else []
    if all(isinstance(item, dict) for item in items):
        keys = list(dict.fromkeys(key for item in items for key in item))
        items = [keys, *([item.get(key) for key in keys] for item in items)]
    rows = (map(_cell, item) for item in items if isinstance(item, list))
    return Sheet(None, list(_rows(rows)))


def _by_name(values: dict[str, object]) -> list[object]:
    return [{"file": n, **v} if isinstance(v, dict) else [n, v] for n, v in values.items()]


def _cell(value: object) -> object:
    if isinstance(value, dict):
        return ""
    if isinstance(value, list):
        return "|".join(map(str, value))
    return (
        "" if value is None else " ".join(value.splitlines()) if isinstance(value, str) else value
    )


def _rows(values: Iterable[Iterable[object]]) -> Iterator[SheetRow]:
    for number, row in enumerate(values, start=1):
        # A workbook stores the 7 that was typed as 7.0.
        whole = (int(v) if isinstance(v, float) and v.is_integer() else v for v in row)
        if any(cells := [clean(str(value)) for value in whole]):
            yield SheetRow(number, cells)
