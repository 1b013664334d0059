"""This module renders a table as text, Markdown or LaTeX, and splits it to fit a page."""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

from tabulate import LATEX_ESCAPE_RULES, tabulate

MARKUP = re.compile(r"[\\`*\[\]<>|$&~]|(?<![^\W_])_|_(?![^\W_])")
# Without braces, LaTeX would read a `[` or `*` that starts a row as part of the `\\` before it.
LATEX = LATEX_ESCAPE_RULES | {"|": r"\textbar{}", "±": r"$\pm$", "[": "{[}", "*": "{*}"}
LATEX |= {'"': "''", "\\": r"\textbackslash{}", "ß": r"\ss{}", "ø": r"\o{}", "æ": r"\ae{}"}
ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))
ROWS_PER_FLOAT = 32  # a LaTeX float cannot break across pages
MOST_NUMBERS = 5  # so many columns of numbers fit across an A4 page
GAIN, LOSS = "gain", "loss"


class ColouredText(str):
    """This string is marked as a gain or a loss, so that the report can colour it.

    The text itself must show the same by a word or a sign, so that no reader depends on colour.
    """

    tone: str

    def __new__(cls, text: str, tone: str = "") -> Self:
        made = super().__new__(cls, text)
        made.tone = tone
        return made


def latex_of(text: str) -> str:
    """Escape text for LaTeX.

    pdfLaTeX stops at a character that its fonts lack, so such a character is replaced by its
    Unicode number.
    """

    def letter(character: str) -> str:
        plain, *marks = list(unicodedata.normalize("NFD", character))
        if character in LATEX or character.isascii():
            return str(LATEX.get(character, character))
        if plain.isascii() and len(marks) == 1 and marks[0] in ACCENTS:
            return f"\\{ACCENTS[marks[0]]}{{{plain}}}"
        return f"{{[}}U+{ord(character):04X}]"

    return "".join(map(letter, " ".join(text.split())))


@dataclass(frozen=True)
class Table:
    caption: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str]
    names: int  # how many leading columns hold names; the others hold numbers
    provenance: Sequence[str] = ()  # shown in a table's own file; the report states it only once

    @property
    def numbers(self) -> range:
        """Return the positions of the columns that hold numbers."""
        return range(self.names, len(self.header))

    def only(self, columns: Sequence[int]) -> "Table":
        """Return a copy of the table that has only the columns at the listed positions."""
        header, *rows = ([row[n] for n in columns] for row in (self.header, *self.rows))
        return replace(self, header=header, rows=rows, names=sum(n < self.names for n in columns))

    def pieces(self) -> Iterator["Table"]:
        """Split a wide table into narrower tables of about equal width.

        Each repeats the leading columns, which identify the rows.
        """
        count = max(1, math.ceil(len(self.numbers) / MOST_NUMBERS))
        width = math.ceil(len(self.numbers) / count)
        for piece in range(count):
            numbers = self.numbers[piece * width : (piece + 1) * width]
            yield self.only([*range(self.names), *numbers])

    def _body(self, rows: list[list[str]], style: str) -> str:
        if not rows:
            return "There is nothing to list."
        sides = ["left"] * self.names + ["right"] * len(self.numbers)
        return str(tabulate(rows, self.header, style, disable_numparse=True, colalign=sides))

    def text(self) -> str:
        body = self._body(self.rows, "simple")
        return "\n".join([self.caption, "", body, "", *self.notes, *self.provenance, ""])

    def markdown(self) -> str:
        def escape(text: str) -> str:
            return MARKUP.sub(r"\\\g<0>", text)

        body = self._body([[escape(cell) for cell in row] for row in self.rows], "pipe")
        notes = "\n".join(f"- {escape(note)}" for note in (*self.notes, *self.provenance))
        return f"{escape(self.caption)}\n\n{body}\n\n{notes}\n"

    def latex(self, label: str) -> str:
        header, *rows = (" & ".join(map(latex_of, r)) + r" \\" for r in (self.header, *self.rows))
        lines = [r"% Needs \usepackage{booktabs,graphicx}"]
        lines += [f"% {latex_of(line)}" for line in self.provenance]
        for start in range(0, max(1, len(rows)), ROWS_PER_FLOAT):
            caption = "Continued." if start else " ".join([self.caption, *self.notes])
            lines += [
                r"\begin{table}[htbp]",
                r"\centering",
                rf"\caption{{{latex_of(caption)}}}",
                *([] if start else [rf"\label{{tab:{label}}}"]),
                r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                rf"\begin{{tabular}}{{{'l' * self.names}{'r' * len(self.numbers)}}}",
                *(r"\toprule", header, r"\midrule"),
                *rows[start : start + ROWS_PER_FLOAT],
                *(r"\bottomrule", r"\end{tabular}}", r"\end{table}"),
            ]
        return "\n".join([*lines, ""])
