"""Draws ROC curves and reliability diagrams, with a panel for each test set."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shapebias.common.grouping import group_by
from shapebias.evaluation.metrics import FALSE_POSITIVE_RATES
from shapebias.report.analysis.metric_frames import Curves
from shapebias.report.figures import lettering
from shapebias.report.figures.charts import line_styles, panels
from shapebias.report.tables.metric_tables import with_interval
from shapebias.report.text.rows import part_title, row_names
from shapebias.spec.frozen import Study

PANEL_HEIGHT, LEGEND_LINE = 3.3, 0.19  # in inches

Style = dict[str, Any]


def metric_figures(study: Study, curves: Sequence[Curves]) -> Iterator[tuple[str, Figure]]:
    """Yield both figures of each dataset and model, with their names under `figures/`."""
    parts = group_by(curves, lambda c: (c.cell.dataset, study.config.shown_under(c.cell.model)))
    for (dataset, model), own in parts.items():
        title = part_title(study, dataset, model)
        if ranked := [one for one in own if one.roc is not None]:
            yield f"roc/{dataset}/{model}", _figure(study, title, ranked, _draw_roc)
        if binned := [one for one in own if len(one.reliability) > 1]:
            yield f"reliability/{dataset}/{model}", _figure(study, title, binned, _draw_reliability)


def _figure(
    study: Study, title: str, curves: Sequence[Curves], draw: Callable[[Axes, Curves, Style], None]
) -> Figure:
    by_set, looks = group_by(curves, lambda one: one.test_set), line_styles(study)
    lines = max(map(len, by_set.values()))
    figure, places = panels(len(by_set), PANEL_HEIGHT + LEGEND_LINE * lines)
    for axes, (test_set, own) in zip(places, by_set.items(), strict=True):
        axes.plot([0, 1], [0, 1], color="0.8", lw=0.8)
        for one in own:
            look, name = looks[one.cell.regime], row_names(study)[one.cell.regime]
            draw(
                axes,
                one,
                {"color": look.colour, "ls": look.line, "marker": look.marker, "label": name},
            )
        axes.set(
            title=f"{title}\n{study.test_sets[test_set]}", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02)
        )
        axes.legend(
            loc="upper left", bbox_to_anchor=(0, -0.17), frameon=False, fontsize=8, borderpad=0
        )
    return figure


def _draw_roc(axes: Axes, one: Curves, style: Style) -> None:
    assert one.roc is not None
    style |= {"marker": "", "label": f"{style['label']}: {with_interval(*one.auroc[:3])}"}
    axes.plot(np.r_[0, FALSE_POSITIVE_RATES], np.r_[0, one.roc], lw=1.3, **style)
    last = lettering.stand_ins(one.classes).get(one.classes[-1], one.classes[-1][:20])
    which = f" for {last}" if len(one.classes) == 2 else ", mean over classes"
    axes.set(xlabel="1 - specificity", ylabel=f"Sensitivity{which}")


def _draw_reliability(axes: Axes, one: Curves, style: Style) -> None:
    confidence, accuracy, low, high = np.transpose([(x, *y[:3]) for x, y in one.reliability])
    axes.vlines(confidence, low, high, color=style["color"], lw=0.7, alpha=0.6)
    axes.plot(confidence, accuracy, lw=1, ms=3.5, **style)
    axes.set(xlabel="Confidence", ylabel="Accuracy")
