"""A table for people to read, as text or Markdown. `latex.py` writes it as LaTeX."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import pandas as pd
from tabulate import tabulate

MARKUP = re.compile(r"[\\`*\[\]<>|$&~]|(?<![^\W_])_|_(?![^\W_])")
CODE = re.compile(r"`([^`\n]+)`")  # Our messages put keys and commands between backticks.
MOST_COLUMNS = 7  # so many columns fit across an A4 page
GAIN, LOSS = "gain", "loss"


class ColouredText(str):
    """A cell that a page colours by its `tone`, and shows with a smaller line of `detail`.

    The text must show the tone by a word or a sign, so that no reader depends on colour.
    """

    tone: str
    detail: str

    def __new__(cls, text: str, tone: str = "", detail: str = "") -> Self:
        made = super().__new__(cls, text)
        made.tone, made.detail = tone, detail
        return made


def tone_of(low: float, high: float) -> str:
    """Return GAIN or LOSS if a difference's interval excludes zero."""
    return GAIN if low > 0 else LOSS if high < 0 else ""


def interval(low: float, high: float, sign: str = "", digits: int = 1) -> str:
    """`sign` starts a format spec: "+" always shows the sign, and "z" turns -0.0 into 0.0."""
    return "[no interval]" if pd.isna(low) else f"[{low:{sign}.{digits}f}, {high:{sign}.{digits}f}]"


def with_interval(value: float, low: float, high: float, sign: str = "", digits: int = 1) -> str:
    return f"{value:{sign}.{digits}f} {interval(low, high, sign, digits)}"


def headings(columns: Iterable[str]) -> list[str]:
    return [name.replace("_", " ").capitalize() for name in columns]


def without_backticks(sentence: str) -> str:
    return CODE.sub(r"\1", sentence)


def markdown_of(text: str) -> str:
    return MARKUP.sub(r"\\\g<0>", text)


@dataclass(frozen=True)
class Table:
    caption: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str]
    names: int  # how many leading columns hold names; the others hold numbers
    provenance: Sequence[str] = ()  # shown in a table's own file; the report states it only once

    @classmethod
    def of_frame(cls, frame: pd.DataFrame, caption: str) -> Self:
        """Show a data frame with its text first, and its numbers rounded."""
        numbers = frame.select_dtypes("number").round(2)
        shown = pd.concat([frame.drop(columns=numbers.columns), numbers], axis=1)
        rows = shown.astype("string").fillna("").to_numpy().tolist()
        return cls(caption, headings(shown), rows, [], shown.shape[1] - numbers.shape[1])

    @property
    def numbers(self) -> range:
        return range(self.names, len(self.header))

    def only(self, columns: Sequence[int]) -> "Table":
        header, *rows = ([row[n] for n in columns] for row in (self.header, *self.rows))
        return replace(self, header=header, rows=rows, names=sum(n < self.names for n in columns))

    def with_numbers(self, numbers: Sequence[int]) -> "Table":
        """Return the names and these columns of numbers, without the rows that have none there."""
        rows = [row for row in self.rows if not numbers or any(row[n] for n in numbers)]
        return replace(self, rows=rows).only([*range(self.names), *numbers])

    def pieces(self) -> Iterator["Table"]:
        """Split a wide table into pieces of about equal width, each of which repeats the names."""
        count = max(1, math.ceil(len(self.numbers) / max(3, MOST_COLUMNS - self.names)))
        width = math.ceil(len(self.numbers) / count)
        for piece in range(count):
            yield self.with_numbers(self.numbers[piece * width : (piece + 1) * width])

    def _body(self, rows: list[list[str]], style: str) -> str:
        if not rows:
            return "There is nothing to list."
        sides = ["left"] * self.names + ["right"] * len(self.numbers)
        return str(tabulate(rows, self.header, style, disable_numparse=True, colalign=sides))

    def text(self) -> str:
        body = self._body(self.rows, "simple")
        return "\n".join([self.caption, "", body, "", *self.notes, *self.provenance, ""])

    def markdown(self) -> str:
        body = self._body([list(map(markdown_of, row)) for row in self.rows], "pipe")
        notes = (without_backticks(note) for note in (*self.notes, *self.provenance))
        listing = "\n".join(f"- {markdown_of(note)}" for note in notes)
        return f"{markdown_of(self.caption)}\n\n{body}\n\n{listing}\n"
