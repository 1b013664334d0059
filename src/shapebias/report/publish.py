"""This module writes the tables, figures and report, which are cheap to make again at any time."""

import contextlib
from pathlib import Path

import pandas as pd

from shapebias.common.files import write_text
from shapebias.common.spreadsheets import escape_formula
from shapebias.report.analysis.frames import under_grid_models
from shapebias.report.analysis.outcomes import FINAL, Outcome
from shapebias.report.figures import charts
from shapebias.report.figures.confusion_figure import confusion_figure
from shapebias.report.figures.label_curve_figure import label_curve_figure
from shapebias.report.figures.summary_figure import summary_figure
from shapebias.report.pages.report_page import report_page
from shapebias.report.results import Results
from shapebias.report.text.rows import row_titles
from shapebias.report.text.summary import summaries
from shapebias.spec import paths, records
from shapebias.spec.frozen import Study
from shapebias.spec.registry.regimes import REGIMES
from shapebias.study.graph import Graph
from shapebias.study.storage.stamps import stamped


def _write_csv(path: Path, frame: pd.DataFrame) -> None:
    safe = frame.apply(lambda c: c.map(escape_formula) if c.dtype.kind == "O" else c)
    write_text(path, safe.to_csv(index=False))


def write_tables(graph: Graph) -> None:
    """Write the tables, figures, report and predictions, marking any results that are missing."""
    study, results = graph.study, Results(graph)
    summary = results.frames["summary"]
    with stamped(graph, "tables", complete=results.is_complete):
        _remove_earlier_results()
        for name in study.table_names:
            csv, *formatted = paths.table_files(name)
            _write_csv(csv, results.frames[name])
            if formatted:
                write_text(formatted[0], results.tables[name].markdown())
                write_text(formatted[1], results.tables[name].latex(name))
        for outcome in results.outcomes:
            _publish_predictions(study, outcome)
        charts.save(charts.accuracy_figure(study, summary), "accuracy", study)
        charts.save(charts.tradeoff_figure(study, summary), "tradeoff", study)
        charts.save(charts.curves_figure(study, results.outcomes), "learning_curves", study)
        confusion = under_grid_models(study, results.frames["confusion"])
        for (dataset, model), counts in confusion.groupby(["dataset", "model"]):
            figure = confusion_figure(
                counts, results.classes[dataset], row_titles(study), study.test_sets
            )
            figure.suptitle(f"{dataset}, {model}", fontsize=10)
            charts.save(figure, f"confusion/{dataset}/{model}", study)
        for dataset, curve in results.frames["label_curve"].groupby("dataset"):
            charts.save(label_curve_figure(curve), f"label_curve/{dataset}", study)
        parts = summaries(study, results)
        for part in parts:
            charts.save(summary_figure(part), f"answer/{part.dataset}/{part.model}", study)
        write_text(paths.REPORT, report_page(graph, results, parts))


def summary_text(graph: Graph) -> str:
    return Results(graph).tables["summary"].text()


def _remove_earlier_results() -> None:
    """Delete earlier tables, figures and predictions, which could be mistaken for current ones.

    Overwriting is not enough, because a dataset, model or training method may have been removed
    from the study.
    """
    earlier = [*Path().glob(paths.PREDICTIONS.format(dataset="*", model="*", regime="*", seed="*"))]
    patterns = (
        *paths.figure_files("confusion/*/*"),
        *paths.figure_files("answer/*/*"),
        *paths.figure_files("label_curve/*"),
    )
    earlier += [path for pattern in patterns for path in Path().glob(str(pattern))]
    names = {*REGIMES, *paths.TABLE_NAMES}
    for path in paths.TABLES.glob("*.csv"):
        # A variant's table is named after the one regime that it holds. Other files are the user's.
        with contextlib.suppress(OSError, ValueError):
            table = pd.read_csv(
                path, usecols=["regime", "runs_planned"], converters={"regime": str}
            )
            names |= {path.stem} if set(table.regime) == {path.stem} else set()
    for path in (
        paths.OUT_OF_DATE,
        *earlier,
        *(file for name in names for file in paths.table_files(name)),
    ):
        path.unlink(missing_ok=True)


def _publish_predictions(study: Study, outcome: Outcome) -> None:
    """Write one file for each training seed, with its predictions on every test set.

    The file has no rows if that seed's training diverged.
    """
    if outcome.state not in (FINAL, records.DIVERGED):
        return
    by_test_set = outcome.by_test_set(study, with_probabilities=True)
    for seed in study.config.grid.seeds:
        path = Path(paths.PREDICTIONS.format(**outcome.cell._asdict(), seed=seed))
        own = study.config.grid.seeds[0] if outcome.is_one_run else seed
        tables = [each[own] for each in by_test_set.values() if own in each]
        rows = pd.concat(tables) if tables else pd.DataFrame()
        probabilities = [name for name in rows if name.startswith(records.PROBABILITY)]
        rows = rows.reindex(columns=[*records.PREDICTION_COLUMNS, *probabilities])
        write_text(path, rows.to_csv(index=False))
