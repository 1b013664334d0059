"""Escapes that keep spreadsheets from running class or file names as formulas."""

import csv
import io
from collections.abc import Iterable, Sequence

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def escape_formula(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value


def unescape_formula(text: str) -> str:
    return text[1:] if text.startswith("'") and text[1:].startswith(FORMULA_STARTS) else text


def escape_path(path: str) -> str:
    return f"./{path}" if path.startswith(FORMULA_STARTS) else path


def as_csv(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return the text of a CSV file whose first column holds paths."""
    cells = ((escape_path(path), *others) for path, *others in rows)
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header, *cells])
    return text.getvalue()
