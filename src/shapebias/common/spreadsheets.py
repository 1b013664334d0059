"""This module stops spreadsheet programs from running class or file names as formulas."""

import csv
import io
from collections.abc import Iterable, Sequence

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def escape_formula(value: object) -> object:
    """Put an apostrophe before a string that a spreadsheet program would take for a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value


def unescape_formula(text: str) -> str:
    return text[1:] if text.startswith("'") and text[1:].startswith(FORMULA_STARTS) else text


def escape_path(path: str) -> str:
    """Put `./` before a relative path that a spreadsheet program would take for a formula."""
    return f"./{path}" if path.startswith(FORMULA_STARTS) else path


def as_csv(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return the text of a CSV file whose first column holds paths."""
    cells = ((escape_path(path), *others) for path, *others in rows)
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows([header, *cells])
    return text.getvalue()
