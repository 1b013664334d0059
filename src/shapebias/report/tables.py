"""The paper's Tables 1 to 4, and the summary, for people to read."""

import re
from dataclasses import dataclass
from typing import Any

import pandas as pd
from tabulate import LATEX_ESCAPE_RULES, tabulate

from shapebias.report.outcomes import FINAL, PROVISIONAL
from shapebias.study.frozen import Study
from shapebias.study.regimes import DOMAINS, REGIMES

METRICS = {"top1": "Top-1", "top5": "Top-5"}
MARKUP = re.compile(r"[\\`*\[\]<>|$&~]|(?<![^\W_])_|_(?![^\W_])")


@dataclass(frozen=True)
class Table:
    caption: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str]

    def _body(self, rows: list[list[str]], style: str) -> str:
        sides = ["right" if "accuracy" in name else "left" for name in self.header]
        return str(tabulate(rows, self.header, style, disable_numparse=True, colalign=sides))

    def text(self) -> str:
        return "\n".join([self.caption, "", self._body(self.rows, "simple"), "", *self.notes, ""])

    def markdown(self) -> str:
        def escape(text: str) -> str:
            return MARKUP.sub(r"\\\g<0>", text)

        body = self._body([[escape(cell) for cell in row] for row in self.rows], "pipe")
        notes = "\n".join(f"- {escape(note)}" for note in self.notes)
        return f"{escape(self.caption)}\n\n{body}\n\n{notes}\n"

    def latex(self) -> str:
        caption = " ".join([self.caption, *self.notes]).translate(str.maketrans(LATEX_ESCAPE_RULES))
        lines = [r"\centering", self._body(self.rows, "latex"), rf"\caption{{{caption}}}"]
        return "\n".join([r"\begin{table}[htbp]", *lines, r"\end{table}", ""])


def regime_frame(summary: pd.DataFrame, regime: str) -> pd.DataFrame:
    """A regime's rows. Where it builds on another regime, with the differences from that."""
    frame = summary[summary.regime == regime].reset_index(drop=True)
    if reference := REGIMES[regime].builds_on:
        keys = ["dataset", "model"]
        other = frame[keys].merge(summary[summary.regime == reference], how="left", on=keys)
        place = frame.columns.get_loc("state")
        frame.insert(place + 1, f"{reference}_state", other.state)
        for domain in reversed(DOMAINS):
            gain = frame[f"{domain}_accuracy"] - other[f"{domain}_accuracy"]
            frame.insert(place, f"{domain}_minus_{reference}", gain)
    return frame


def regime_table(study: Study, frame: pd.DataFrame, regime: str) -> Table:
    reference = REGIMES[regime].builds_on
    caption = f"Test accuracy in percent after {REGIMES[regime].training}."
    if reference in study.config.grid.regimes:
        caption += f" In parentheses, the difference from {REGIMES[reference].training}."
    return _table(study, frame, caption, ["dataset", "model"], reference)


def summary_table(study: Study, summary: pd.DataFrame) -> Table:
    caption = "Test accuracy in percent, on photos (base) and on their stylized versions."
    return _table(study, summary, caption, ["dataset", "model", "regime"], None)


def _table(
    study: Study, frame: pd.DataFrame, caption: str, keys: list[str], reference: str | None
) -> Table:
    rows = [
        [
            *(row[key] for key in keys),
            METRICS[row["metric"]],
            "" if pd.isna(row["n_test"]) else str(row["n_test"]),
            *(_accuracy(row, domain, reference) for domain in DOMAINS),
        ]
        for row in frame.to_dict("records")
    ]
    header = [*map(str.title, keys), "Metric", "Images", "Base accuracy", "Stylized accuracy"]
    notes = provenance_notes(study)
    if any(PROVISIONAL in cell for row in rows for cell in row[-2:]):
        notes.insert(0, "Provisional: the winner among a cell's finished runs; others are missing.")
    return Table(caption, header, rows, notes)


def _accuracy(row: dict[str, Any], domain: str, reference: str | None) -> str:
    if row["state"] not in (FINAL, PROVISIONAL):
        return str(row["state"])
    text = f"{row[f'{domain}_accuracy']:.2f}"
    states = [row["state"]]
    if reference and pd.notna(gain := row[f"{domain}_minus_{reference}"]):
        text += f" ({gain:+.2f})"
        states.append(row[f"{reference}_state"])
    return f"{text} {PROVISIONAL}" if PROVISIONAL in states else text


def provenance_notes(study: Study) -> list[str]:
    data = "; ".join(f"{name}: {pictures.title}" for name, pictures in study.datasets.items())
    weights = "; ".join(f"{name}: {weights.title}" for name, weights in study.models.items())
    return [
        f"Data: {data}; at {study.config.train.image_size} px.",
        f"Pretrained weights: {weights}.",
        f"Stylizer: {study.stylizer}.",
    ]
