"""Parsing delimited text, JSON and workbooks into rows of text cells."""

import csv
import io
import json
import re
from collections.abc import Iterable
from random import Random
from typing import NamedTuple

from python_calamine import CalamineError, CalamineWorkbook

from shapebias.common.errors import UserError
from shapebias.data.io.names import JSON_SUFFIXES, TEXT_SUFFIXES, suffix
from shapebias.data.layouts.labelled import clean

TITLE_ROWS = 10  # the most rows that are expected above a table's header
SAMPLE_ROWS = 200  # how many rows are examined to find the separator, and the column of ids


class ParseError(UserError):
    """A file is not valid UTF-8, JSON or delimited text, or is not a valid workbook."""


class NotATable(UserError):
    """A file is readable, but holds something other than a table of the dataset's images."""


class Row(NamedTuple):
    """A table's row. Calling it with a column's index gives that cell, or ""."""

    number: int  # the row's line in the file, counted from 1
    cells: list[str]

    def __call__(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def parse(name: str, data: bytes) -> dict[str, list[Row]]:
    """Return the non-empty rows of each sheet. A text file is one sheet, called ""."""
    kind = suffix(name)
    if kind in (".csv", ".tsv", *TEXT_SUFFIXES, *JSON_SUFFIXES):
        try:
            text = data.decode("utf-8-sig")
        except UnicodeError as error:
            raise ParseError(f"{name} is not UTF-8. Save it as 'CSV UTF-8' or .xlsx.") from error
        return {"": _json_rows(name, text) if kind in JSON_SUFFIXES else _text_rows(name, text)}
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        return {t: _rows(book.get_sheet_by_name(t).to_python(False)) for t in book.sheet_names}
    except CalamineError as error:
        raise ParseError(f"{name} cannot be read as a workbook: {error}.") from error


def _text_rows(name: str, text: str) -> list[Row]:
    separators = "\t;, " if suffix(name) in TEXT_SUFFIXES else "\t;,"
    # The sniffer needs the same number of separators on each line, and misreads apostrophes. So it
    # gets rows of several cells from below any title, with quoted text and padding masked.
    lines = re.sub(r"\"[^\"]*\"(?!\w)|['\"]| +(?= )", "x", text).splitlines()
    lines = [line.strip(" ") for line in lines if set(line.strip("\t;, ")) & set(separators)]
    lines = lines[min(len(lines) // 2, TITLE_ROWS) :]
    sample = "\n".join(Random(0).sample(lines, min(len(lines), SAMPLE_ROWS)))
    sniffer = csv.Sniffer()
    sniffer.preferred = list("\t;, ")  # Decimal commas must not win a tie against semicolons.
    try:
        dialect = sniffer.sniff(sample, separators)
    except csv.Error as error:
        raise (ParseError if sample else NotATable)(
            f"{name} cannot be split into columns. Give every row the same number of cells (two or "
            "more), separate them by commas, semicolons or tabs, and quote any cell with a comma."
        ) from error
    file, rows, line = io.StringIO(text, newline=""), [], 1
    reader = csv.reader(file, delimiter=dialect.delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            rows.append(Row(line, list(map(clean, cells))))
            line = reader.line_num + 1
    except csv.Error as error:
        raise ParseError(f"{name}, line {line}: {error}. Is a quotation mark left open?") from None
    return [row for row in rows if any(row.cells)]


def _json_rows(name: str, text: str) -> list[Row]:
    """Parse JSON Lines, a JSON list of records, or a JSON object that maps file names to labels."""
    is_lines = suffix(name) != ".json"
    try:
        items = list(map(json.loads, filter(str.strip, text.split("\n")) if is_lines else [text]))
    except (ValueError, RecursionError) as error:
        raise ParseError(f"{name} is not JSON: {error}.") from error
    if not is_lines:
        (document,) = items
        if isinstance(document, dict):
            if {"images", "annotations"} <= document.keys():
                raise NotATable(
                    f"{name} lists the images in the COCO format, which is not read. Make a "
                    "labels.csv of it, with the columns file_name and label (the category's name)."
                )
            first, *others = [*document.values()] or [[]]
            rows = [{"file": n, **v} if type(v) is dict else [n, v] for n, v in document.items()]
            document = first if isinstance(first, list) and not others else rows
        items = document if isinstance(document, list) else []
    if all(isinstance(item, dict) for item in items):
        keys = list(dict.fromkeys(key for item in items for key in item))
        items = [keys, *([item.get(key) for key in keys] for item in items)]
    return _rows(map(_json_cell, item) for item in items if isinstance(item, list))


def _json_cell(value: object) -> object:
    """Flatten a JSON value into one cell. A list becomes `a|b`, which marks multi-label data."""
    if value is None or isinstance(value, dict):
        return ""
    if isinstance(value, list):
        return "|".join(map(str, value))
    return " ".join(value.splitlines()) if isinstance(value, str) else value


def _rows(values: Iterable[Iterable[object]]) -> list[Row]:
    # A workbook stores a typed 7 as 7.0.
    typed = ((int(v) if isinstance(v, float) and v.is_integer() else v for v in r) for r in values)
    rows = (Row(number, [clean(str(v)) for v in row]) for number, row in enumerate(typed, start=1))
    return [row for row in rows if any(row.cells)]
