"""Writes the tables, figures and report, which are cheap to make again at any time."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from shapebias.common.files import write_text
from shapebias.common.spreadsheets import escape_formula
from shapebias.report.analysis.frames import row_frame
from shapebias.report.analysis.outcomes import FINAL, Outcome
from shapebias.report.figures import accuracies, charts, curves
from shapebias.report.figures.confusion_figure import confusion_figure
from shapebias.report.pages.report_page import report_page
from shapebias.report.results import Results
from shapebias.report.tables.accuracy_tables import row_table
from shapebias.report.tables.latex import latex_table
from shapebias.report.tables.metric_tables import class_table
from shapebias.report.text.methods import methods
from shapebias.report.text.rows import row_titles
from shapebias.spec import paths, records
from shapebias.spec.registry.regimes import REGIMES
from shapebias.spec.registry.tables import TABLES
from shapebias.study.graph import Graph
from shapebias.study.storage.stamps import stamped

FIGURE_FOLDERS = ("confidence", "label_curve", "answer/*", "confusion/*", "roc/*", "reliability/*")


def write_tables(graph: Graph) -> None:
    """Write the tables, figures, report and predictions, marking any results that are missing."""
    study, results = graph.study, Results(graph)
    # If a table cannot be computed, the earlier ones stay.
    files = [file for name in study.table_names for file in _table_files(results, name)]
    with stamped(graph, "tables", complete=results.is_complete):
        _remove_earlier_results()
        for path, content in files:
            write_text(path, content)
        for outcome in results.outcomes:
            if outcome.state in (FINAL, records.DIVERGED):
                _write_predictions(outcome)
        panels = {name: charts.save(figure, name, study) for name, figure in _figures(results)}
        text = methods(results)
        write_text(paths.METHODS[0], text.markdown())
        write_text(paths.METHODS[1], text.latex())
        write_text(paths.REPORT, report_page(results, panels, text))


def summary_text(graph: Graph) -> str:
    results = Results(graph)
    return results.standalone(results.table("summary")).text()


def _table_files(results: Results, name: str) -> Iterator[tuple[Path, str]]:
    """Yield each file of a table of `TABLES`, or of a row's own table, with its content."""
    csv, *formatted = paths.table_files(name)
    frame = results.frame(name) if name in TABLES else row_frame(results, name)
    safe = frame.apply(lambda c: c.map(escape_formula) if c.dtype.kind == "O" else c)
    yield csv, safe.to_csv(index=False)
    if formatted:
        table = results.table(name) if name in TABLES else row_table(results.study, frame, name)
        tables = {name: results.standalone(table)}
        by_class = class_table(results.study, frame) if name == "metrics" else None
        if by_class and by_class.rows:
            tables["metrics-by-class"] = by_class
        yield formatted[0], "\n".join(table.markdown() for table in tables.values())
        yield formatted[1], "".join(latex_table(table, label) for label, table in tables.items())


def _figures(results: Results) -> Iterator[tuple[str, Figure]]:
    """Yield each figure with its name under `figures/`, by which the page also finds it."""
    study, summary = results.study, results.frame("summary")
    yield "accuracy", accuracies.accuracy_figure(study, summary)
    yield "tradeoff", accuracies.tradeoff_figure(study, summary)
    yield "learning_curves", curves.learning_figure(study, results.outcomes)
    for dataset, answer in results.answers.items():
        if answer.best and answer.calibration:
            yield f"confidence/{dataset}", curves.confidence_figure(answer.best, answer.seed)
    for dataset, curve in results.frame("label_curve").groupby("dataset"):
        yield f"label_curve/{dataset}", curves.label_curve_figure(curve)
    for part in results.parts():
        yield f"answer/{part.place}", accuracies.gains_figure(part)
        yield from curves.metric_figures(part)
        counts = part.frame("confusion")
        if len(counts):
            classes = results.classes[part.dataset]
            figure = confusion_figure(counts, classes, row_titles(study), study.test_sets)
            figure.suptitle(part.title, fontsize=10)
            yield f"confusion/{part.place}", figure


def _remove_earlier_results() -> None:
    """Delete, and not only overwrite, since a dataset, model or row may have left the study."""
    patterns = [paths.PREDICTIONS.format(dataset="*", model="*", regime="*", seed="*")]
    patterns += [str(f) for folder in FIGURE_FOLDERS for f in paths.figure_files(f"{folder}/*")]
    names = {*REGIMES, *TABLES}
    for path in paths.TABLES.glob("*.csv"):
        # A variant's table is named after the one regime that it holds. Other files are the user's.
        with contextlib.suppress(OSError, ValueError):
            rows = pd.read_csv(path, usecols=["regime", "runs_planned"], converters={"regime": str})
            if set(rows.regime) == {path.stem}:
                names.add(path.stem)
    earlier = [path for pattern in patterns for path in Path().glob(pattern)]
    earlier += [path for name in names for path in paths.table_files(name)]
    for path in (paths.OUT_OF_DATE, *earlier):
        path.unlink(missing_ok=True)


def _write_predictions(outcome: Outcome) -> None:
    """Write a file for each seed, with every test set. It has no rows if that seed diverged."""
    by_test_set = outcome.by_test_set(with_probabilities=True)
    seeds = outcome.study.config.grid.seeds
    for seed in seeds:
        own = seeds[0] if outcome.row.is_one_run else seed
        tables = [each[own] for each in by_test_set.values() if own in each]
        rows = pd.concat(tables) if tables else pd.DataFrame()
        more = [name for name in rows if name.startswith(records.PROBABILITY) or name == "fold"]
        rows = rows.reindex(columns=[*records.PREDICTION_COLUMNS, *more])
        path = paths.PREDICTIONS.format(**outcome.cell._asdict(), seed=seed)
        write_text(Path(path), rows.to_csv(index=False))
