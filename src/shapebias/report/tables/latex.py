"""Writes text and tables for a LaTeX article, with no package and nothing smaller than 8 pt."""

import math
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace

from tabulate import LATEX_ESCAPE_RULES

from shapebias.report.tables.formats import Table, without_backticks

# Without braces, LaTeX would read a `[` or `*` that starts a row as part of the line break.
ESCAPES = LATEX_ESCAPE_RULES | {"|": r"\textbar{}", "±": r"$\pm$", "[": "{[}", "*": "{*}"}
ESCAPES |= {'"': "''", "\\": r"\textbackslash{}", "ß": r"\ss{}", "ø": r"\o{}", "æ": r"\ae{}"}
ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))
# A line may break at a space, and inside a long name after a separator or 14 letters.
BREAKS = re.compile(r"(?<=[a-zA-Z0-9][_./+])(?=[a-zA-Z])|(?<=[^\s_./+-]{14})(?=[^\s_./+-]{3})")
INTERVAL = re.compile(r"\[[^]]{,18}\]\S*|\S+")  # It is kept on one line, like a word.

# All lengths are in points. A float cannot break across pages, so it has at most so many lines.
TEXT_WIDTH, NAMES_WIDTH, WIDEST, GAP, MOST_LINES = 345, 150, 130, 8, 32
# These round up the widths of Computer Modern's letters at 8 pt.
LETTERS = {2.4: ".,:;[]il'", 3.4: " ()-fjrst", 4.3: "0123456789acegoz/*", 4.8: "bdhknpquvxy_"}
WIDTHS = {letter: width for width, letters in LETTERS.items() for letter in letters}


def latex_of(text: str) -> str:
    """Escape text. A character that would stop pdfLaTeX is replaced by its Unicode number."""

    def letter(character: str) -> str:
        plain, *marks = list(unicodedata.normalize("NFD", character))
        if character in ESCAPES or character.isascii():
            return str(ESCAPES.get(character, character))
        if plain.isascii() and len(marks) == 1 and marks[0] in ACCENTS:
            return f"\\{ACCENTS[marks[0]]}{{{plain}}}"
        return f"{{[}}U+{ord(character):04X}]"

    parts = BREAKS.split(" ".join(text.split()))
    return r"\allowbreak{}".join("".join(map(letter, part)) for part in parts)


def _width(text: str) -> float:
    return sum(WIDTHS.get(letter, 8.8 if letter in "MW@" else 7.1) for letter in text)


def _widths(table: Table, column: int) -> tuple[float, float]:
    """Return the least width of a column, and the width at which none of its cells wraps."""
    cells = [row[column] for row in table.rows]
    words = (w for cell in (table.header[column], *cells) for w in INTERVAL.findall(cell))
    least = max((_width(part) for word in words for part in BREAKS.split(word)), default=0)
    least = min(least, WIDEST)
    return least + GAP, max([least, *(min(_width(cell), WIDEST) for cell in cells)]) + GAP


def _fitted(widths: list[tuple[float, float]], room: float) -> list[float]:
    """Share out any room that is left at the least widths, first to the columns that need least."""
    found = [least for least, _ in widths]
    for n in sorted(range(len(widths)), key=lambda n: widths[n][1] - widths[n][0]):
        found[n] = min(widths[n][1], found[n] + max(0, room - sum(found)))
    return found


def _pieces(table: Table) -> Iterator[tuple[Table, list[float]]]:
    """Split a table between its columns of numbers. Yield each piece with its column widths."""
    widths = [_widths(table, n) for n in range(len(table.header))]
    names = _fitted(widths[: table.names], NAMES_WIDTH)
    widths[: table.names] = [(name, most) for name, (_, most) in zip(names, widths, strict=False)]
    room = TEXT_WIDTH - sum(names)
    groups: list[list[int]] = [[]]
    for column in table.numbers:
        if groups[-1] and sum(widths[n][0] for n in (*groups[-1], column)) > room:
            groups.append([])
        groups[-1].append(column)
    for group in groups:
        numbers = [widths[n][1] for n in group]
        if sum(numbers) > room:  # Every interval then goes below its value.
            numbers = [widths[n][0] for n in group]
        names = _fitted(widths[: table.names], TEXT_WIDTH - sum(numbers))
        yield table.with_numbers(group), [*names, *numbers]


def _without_constants(table: Table) -> Table:
    """Move names and counts that are the same in every row into the notes, to save width."""
    same = [n for n in range(len(table.header)) if len({row[n] for row in table.rows}) == 1]
    names = [n for n in same if n < table.names]
    moved = [n for n in same if n >= table.names and table.rows[0][n].isdigit()]
    if len(names) < table.names:
        moved = names + moved
    if not moved:
        return table
    stated = "; ".join(f"{table.header[n]}: {table.rows[0][n]}" for n in moved)
    narrower = table.only([n for n in range(len(table.header)) if n not in moved])
    return replace(narrower, notes=[f"{stated}.", *table.notes])


def _pages(rows: list[list[str]], widths: list[float]) -> list[list[list[str]]]:
    pages: list[list[list[str]]] = [[]]
    lines = 0
    for row in rows:
        own = max(math.ceil(_width(c) / (w - GAP + 1)) for c, w in zip(row, widths, strict=True))
        lines += own
        if lines > MOST_LINES:
            pages.append([])
            lines = own
        pages[-1].append(row)
    return pages


def _row(cells: list[str], names: int) -> str:
    def cell(column: int, text: str) -> str:
        words = (latex_of(word).replace(" ", "~") for word in INTERVAL.findall(text))
        return (r"\raggedright " if column < names else r"\raggedleft ") + " ".join(words)

    return " & ".join(cell(*each) for each in enumerate(cells)) + r" \tabularnewline[2pt]"


def latex_table(table: Table, label: str) -> str:
    """Return a table as one or more floats, each of which fits a page."""
    table = _without_constants(table)
    lines = [f"% {latex_of(line)}".replace(r"\allowbreak{}", "") for line in table.provenance]
    lines.append(r"% The rules look better with \usepackage{booktabs}.")
    caption = rf"\caption{{{latex_of(table.caption)}}}\label{{tab:{label}}}"
    notes = latex_of(without_backticks(" ".join(table.notes)))
    for piece, widths in _pieces(table):
        columns = "".join(f"p{{{width - GAP:.1f}pt}}" for width in widths)
        for rows in _pages(piece.rows, widths):
            lines += [
                r"\begin{table}[htbp]",
                *(rf"\providecommand{{\{n}rule}}{{\hline}}" for n in ("top", "mid", "bottom")),
                caption,
                rf"\smallskip\centering\footnotesize\setlength{{\tabcolsep}}{{{GAP / 2:g}pt}}",
                rf"\begin{{tabular}}{{@{{}}{columns}@{{}}}}",
                *(r"\toprule", _row(piece.header, piece.names), r"\midrule"),
                *(_row(row, piece.names) for row in rows),
                *(r"\bottomrule", r"\end{tabular}"),
                rf"\par\smallskip\raggedright {notes}",
                r"\end{table}",
            ]
            caption, notes = rf"\caption{{Table~\ref{{tab:{label}}}, continued.}}", ""
    return "\n".join([*lines, ""])
