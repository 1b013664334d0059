"""A table for people, as text, Markdown and LaTeX."""

import re
from dataclasses import dataclass

from tabulate import LATEX_ESCAPE_RULES, tabulate

MARKUP = re.compile(r"[\\`*\[\]<>|$&~]|(?<![^\W_])_|_(?![^\W_])")
LATEX = str.maketrans(LATEX_ESCAPE_RULES | {"|": r"\textbar{}"})
ROWS_PER_FLOAT = 32  # a float cannot break across pages


@dataclass(frozen=True)
class Table:
    caption: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str]
    names: int  # how many columns hold names; the others hold numbers

    @property
    def numbers(self) -> range:
        return range(self.names, len(self.header))

    def _body(self, rows: list[list[str]], style: str, header: list[str] | None = None) -> str:
        if not rows:
            return "There is nothing to list."
        sides = ["left"] * self.names + ["right"] * len(self.numbers)
        header = header or self.header
        return str(tabulate(rows, header, style, disable_numparse=True, colalign=sides))

    def text(self) -> str:
        return "\n".join([self.caption, "", self._body(self.rows, "simple"), "", *self.notes, ""])

    def markdown(self) -> str:
        def escape(text: str) -> str:
            return MARKUP.sub(r"\\\g<0>", text)

        body = self._body([[escape(cell) for cell in row] for row in self.rows], "pipe")
        notes = "\n".join(f"- {escape(note)}" for note in self.notes)
        return f"{escape(self.caption)}\n\n{body}\n\n{notes}\n"

    def latex(self) -> str:
        """It needs the package graphicx, to shrink a table that is wider than the text."""
        header, *rows = (
            [cell.translate(LATEX) for cell in row] for row in (self.header, *self.rows)
        )
        lines = []
        for start in range(0, max(1, len(rows)), ROWS_PER_FLOAT):
            caption = "Continued." if start else " ".join([self.caption, *self.notes])
            lines += [
                r"\begin{table}[htbp]",
                r"\centering",
                r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                self._body(rows[start : start + ROWS_PER_FLOAT], "latex_raw", header) + "}",
                rf"\caption{{{caption.translate(LATEX)}}}",
                r"\end{table}",
            ]
        return "\n".join([r"% Needs \usepackage{graphicx}", *lines, ""])
