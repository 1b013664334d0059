"""Learning curves, ROC curves, reliability diagrams, and accuracy against confidence or labels."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from shapebias.common.digests import warn_once
from shapebias.common.grouping import group_by
from shapebias.evaluation.metrics import FALSE_POSITIVE_RATES
from shapebias.report.analysis.confidence import accuracy_curve
from shapebias.report.analysis.metrics import Metrics
from shapebias.report.analysis.outcomes import Outcome
from shapebias.report.figures import charts
from shapebias.report.results import Part
from shapebias.report.tables.metric_tables import metric_text
from shapebias.report.text.rows import part_title, row_names
from shapebias.spec import records
from shapebias.spec.frozen import Study

FEWEST = 10  # The accuracy of fewer images is mostly noise, so a curve starts here.
DODGE = 0.06  # The test sets' points are set apart by this much, so that their intervals show.
LEGEND_LINE = 0.19  # inches


def learning_figure(study: Study, outcomes: Sequence[Outcome]) -> Figure:
    """Plot the history of each winner, and mark the epoch kept."""
    config, looks, drawn = study.config, charts.line_styles(study.config.rows), set()
    curves = {"train_loss": "Training loss", "val_top1": "Validation top-1, %"}
    if any(row.method.adversarial for row in config.rows.values()):
        curves["domain_accuracy"] = "Domain head's accuracy, %"
    keys = list(product(config.grid.datasets, config.shown_models, curves))
    figure, places = charts.panels(len(keys), 2.6, len(curves))
    panels = dict(zip(keys, places, strict=True))
    for (dataset, model, curve), axes in panels.items():
        axes.set(title=part_title(study, dataset, model), xlabel="Epoch", ylabel=curves[curve])
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    for outcome in outcomes:
        (dataset, model, regime), record = outcome.cell, outcome.best_record
        if outcome.history_problem:
            warn_once(outcome.history_problem, "Its learning curve is left out.")
        elif outcome.winner and outcome.row.has_loop:
            drawn.add(regime)
            history, look = pd.read_csv(outcome.winner.folder / records.HISTORY), looks[regime]
            for curve in curves.keys() & set(history):
                axes = panels[dataset, config.shown_under(model), curve]
                axes.plot(history.epoch, history[curve], ".", ms=4, c=look["color"], ls=look["ls"])
                if curve == "val_top1":
                    axes.plot(record["best_epoch"], record[curve], **look)
    for axes in (axes for key, axes in panels.items() if key[-1] == "domain_accuracy"):
        axes.axhline(50, color="0.6", lw=0.8, zorder=0)
    charts.add_legend(figure, study, drawn, "A large mark shows the epoch kept.")
    return figure


def confidence_figure(outcome: Outcome, seed: int) -> Figure:
    figure, (axes,) = charts.panels(1, 2.8)
    test_sets, lines = outcome.by_test_set(), []
    for name, look in charts.line_styles(test_sets).items():
        curve = accuracy_curve(test_sets[name][seed])
        curve = curve[curve.images >= min(FEWEST, curve.images.max())]
        lines += axes.plot(curve.kept, curve.accuracy, markevery=[-1], **look)
    axes.set(xlabel="Images kept, the most confident first, %", xlim=(0, 102), ylim=(0, 102))
    axes.set(ylabel="Top-1 accuracy on the kept images, %")
    axes.grid(axis="y", color="#dddddd")
    titles = [outcome.study.test_sets[name] for name in test_sets]
    figure.legend(lines, titles, loc="outside upper center", ncols=2)
    return figure


def label_curve_figure(curve: pd.DataFrame) -> Figure:
    """Draw one dataset's rows of `label_curve.csv`."""
    figure, (axes,) = charts.panels(1, 2.6)
    counts, looks = sorted(set(curve.labels)), charts.line_styles(curve.test_set.unique())
    for number, (name, rows) in enumerate(curve.groupby("test_set", sort=False)):
        places = [counts.index(n) + DODGE * (number - (len(looks) - 1) / 2) for n in rows.labels]
        axes.plot(places, rows.accuracy, label=name, **looks[name])
        axes.vlines(places, rows.low, rows.high, color=looks[name]["color"], linewidth=1)
    axes.set_xticks(range(len(counts)), list(map(str, counts)))
    axes.set(xlabel="Labelled images from the site", ylabel="Top-1 accuracy, %", ylim=(0, 102))
    axes.grid(axis="y", color="#dddddd")
    axes.legend(loc="lower right")
    return figure


def metric_figures(part: Part) -> Iterator[tuple[str, Figure]]:
    """Yield the ROC curves and the reliability diagram, with their names under `figures/`."""
    study, cells = part.study, {outcome.cell for outcome in part.outcomes}
    own = [one for one in part.results.metrics if one.outcome.cell in cells]
    looks, names = charts.line_styles(study.config.rows), row_names(study)
    for kind, draw, shown in (
        ("roc", _draw_roc, [one for one in own if one.roc is not None]),
        ("reliability", _draw_reliability, [one for one in own if len(one.reliability) > 1]),
    ):
        if not shown:
            continue
        by_set = group_by(shown, lambda one: one.test_set)
        height = 3.3 + LEGEND_LINE * max(map(len, by_set.values()))
        figure, places = charts.panels(len(by_set), height)
        for axes, (test_set, lines) in zip(places, by_set.items(), strict=True):
            axes.plot([0, 1], [0, 1], color="0.8", lw=0.8)
            for one in lines:
                regime = one.outcome.cell.regime
                draw(axes, one, looks[regime] | {"label": names[regime]})
            axes.set_title(f"{part.title}\n{study.test_sets[test_set]}")
            axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
            axes.legend(loc="upper left", bbox_to_anchor=(0, -0.17), fontsize=8, borderpad=0)
        yield f"{kind}/{part.place}", figure


def _draw_roc(axes: Axes, one: Metrics, style: charts.Style) -> None:
    _, _, overall = one.by_label[0]
    style |= {"marker": "", "label": f"{style['label']}: {metric_text(*overall['auroc'][:3])}"}
    axes.plot(np.r_[0, FALSE_POSITIVE_RATES], np.r_[0, one.roc], lw=1.3, **style)
    last = charts.stand_ins(one.classes).get(one.classes[-1], one.classes[-1][:20])
    which = f" for {last}" if len(one.classes) == 2 else ", mean over classes"
    axes.set(xlabel="1 - specificity", ylabel=f"Sensitivity{which}")


def _draw_reliability(axes: Axes, one: Metrics, style: charts.Style) -> None:
    confidence, accuracy, low, high = np.transpose([(x, *y[:3]) for x, y in one.reliability])
    axes.vlines(confidence, low, high, color=style["color"], lw=0.7, alpha=0.6)
    axes.plot(confidence, accuracy, lw=1, ms=3.5, **style)
    axes.set(xlabel="Confidence", ylabel="Accuracy")
