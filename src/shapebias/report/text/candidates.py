"""This module compares all the models that a study has trained on one dataset, with their costs.

The most accurate model may be too large to deploy, so the reader sees the others too.
"""

import shlex

import pandas as pd

from shapebias.report.analysis import recommendation
from shapebias.report.analysis.outcomes import Outcome
from shapebias.report.results import Results
from shapebias.report.tables.formats import Table
from shapebias.report.text.rows import row_titles
from shapebias.report.text.wording import listed
from shapebias.spec.frozen import Study


class Candidates:
    """This lists one dataset's trained models, and chooses among them across architectures."""

    def __init__(self, study: Study, results: Results, dataset: str) -> None:
        self.study, self.dataset = study, dataset
        self.outcomes = [o for o in results.outcomes if o.cell.dataset == dataset]
        self.targets = recommendation.targets_of(study, self.outcomes[0])
        summary = results.frames["summary"]
        self.rows = summary[(summary.dataset == dataset) & ~summary.regime.isin(list(study.given))]

    def _title(self, outcome: Outcome) -> str:
        _, model, regime = outcome.cell
        own = self.study.config.rows[regime].model
        return row_titles(self.study)[regime] + f" with {model}" * (not own)

    def advice(self) -> tuple[str, str] | None:
        """Return which model and training method to use, with the reason, if the grid has several.

        Return None for a grid of one model, whose own summary already covers every row.
        """
        if len(self.study.config.shown_models) == 1:
            return None
        targets, base, chosen, gain, *_ = recommendation.recommend(self.study, self.outcomes)
        if not (base and chosen):
            return None
        where = listed(self.study.test_sets[name] for name in targets)
        reason = f"No other model has a significant gain on {where} that outweighs its losses."
        if gain:
            reason = (
                "After correcting for selection bias, it gains {:.1f} points ({:+.1f} to {:+.1f}) "
            ).format(*gain.in_percent().values()) + f"over {self._title(base)} on {where}."
        folder = shlex.quote(chosen.selected[0].folder.as_posix())
        claim = f"Across all models on {self.dataset}, the choice is {self._title(chosen)}."
        return claim, f"{reason} Its run is {folder}."

    def table(self) -> Table:
        """Return each model's mean accuracy on the target test sets, its size and training time."""
        columns = [
            f"{n}_top1" if n in self.study.domains else f"{n}_accuracy" for n in self.targets
        ]
        rows = self.rows.assign(score=self.rows[columns].mean(axis=1, skipna=False))
        titles, where = (
            row_titles(self.study),
            listed(self.study.test_sets[n] for n in self.targets),
        )
        cells = [
            [
                titles[row.regime].removesuffix(f" ({row.model})"),
                row.model,
                *map(_number, (row.score, row.base_top1, row.megabytes, row.training_minutes)),
            ]
            for row in rows.dropna(subset="score")
            .sort_values("score", ascending=False)
            .itertuples()
        ]
        header = ["Regime", "Model", "Target", "In-distribution", "Size, MB", "Training, minutes"]
        caption = (
            f"The candidates on {self.dataset}, with their top-1 accuracy in percent. "
            f"'Target' is the mean on {where}."
        )
        notes = [
            "The time is that of one run, including any features of a frozen backbone or teacher."
        ]
        return Table(caption, header, cells, notes, 2)


def _number(value: float) -> str:
    return "" if pd.isna(value) else f"{value:,.1f}"
