"""This module writes the tables, figures and report, which are cheap to make again at any time."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from shapebias.common.files import write_text
from shapebias.common.spreadsheets import escape_formula
from shapebias.report.analysis.outcomes import FINAL, Outcome
from shapebias.report.figures import charts
from shapebias.report.figures.confusion_figure import confusion_figure
from shapebias.report.figures.label_curve_figure import label_curve_figure
from shapebias.report.figures.metric_figures import metric_figures
from shapebias.report.figures.summary_figure import summary_figure
from shapebias.report.pages import confidence_section
from shapebias.report.pages.report_page import report_page
from shapebias.report.results import Results
from shapebias.report.tables.latex import latex_table
from shapebias.report.tables.metric_tables import by_class_in_files
from shapebias.report.text.methods import methods
from shapebias.report.text.rows import row_titles
from shapebias.report.text.summary import Summary, summaries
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
    with stamped(graph, "tables", complete=results.is_complete):
        _remove_earlier_results()
        for name in study.table_names:
            csv, *formatted = paths.table_files(name)
            _write_csv(csv, results.frames[name])
            if formatted:
                tables = {name: results.standalone(name)}
                if name == "metrics":
                    tables |= by_class_in_files(study, results.frames[name])
                write_text(formatted[0], "\n".join(t.markdown() for t in tables.values()))
                write_text(formatted[1], "".join(latex_table(t, n) for n, t in tables.items()))
        for outcome in results.outcomes:
            _publish_predictions(study, outcome)
        parts, text = summaries(study, results), methods(graph, results)
        figures = dict(_figures(results, parts))
        for name, figure in figures.items():
            charts.save(figure, name, study)
        write_text(paths.METHODS[0], text.markdown())
        write_text(paths.METHODS[1], text.latex())
        write_text(paths.REPORT, report_page(graph, results, parts, figures, text))


def _figures(results: Results, parts: Sequence[Summary]) -> Iterator[tuple[str, Figure]]:
    """Yield each figure with its name under `figures/`, by which the page also finds it."""
    study, summary = results.study, results.frames["summary"]
    yield "accuracy", charts.accuracy_figure(study, summary)
    yield "tradeoff", charts.tradeoff_figure(study, summary)
    yield from confidence_section.figures(results)
    yield "learning_curves", charts.curves_figure(study, results.outcomes)
    for dataset, curve in results.frames["label_curve"].groupby("dataset"):
        yield f"label_curve/{dataset}", label_curve_figure(curve)
    yield from metric_figures(study, results.curves)
    for part in parts:
        yield f"answer/{part.dataset}/{part.model}", summary_figure(part)
        if len(counts := results.part("confusion", part.dataset, part.model)):
            classes = results.classes[part.dataset]
            figure = confusion_figure(counts, classes, row_titles(study), study.test_sets)
            figure.suptitle(part.title, fontsize=10)
            yield f"confusion/{part.dataset}/{part.model}", figure


def summary_text(graph: Graph) -> str:
    return Results(graph).standalone("summary").text()


def _remove_earlier_results() -> None:
    """Delete earlier tables, figures and predictions, which could be mistaken for current ones.

    Overwriting is not enough, because a dataset, model or training method may have been removed
    from the study.
    """
    earlier = [*Path().glob(paths.PREDICTIONS.format(dataset="*", model="*", regime="*", seed="*"))]
    patterns = (
        *paths.figure_files("confidence/*"),
        *paths.figure_files("confusion/*/*"),
        *paths.figure_files("answer/*/*"),
        *paths.figure_files("roc/*/*"),
        *paths.figure_files("reliability/*/*"),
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
        own = study.config.grid.seeds[0] if outcome.row.is_one_run else seed
        tables = [each[own] for each in by_test_set.values() if own in each]
        rows = pd.concat(tables) if tables else pd.DataFrame()
        more = [name for name in rows if name.startswith(records.PROBABILITY) or name == "fold"]
        rows = rows.reindex(columns=[*records.PREDICTION_COLUMNS, *more])
        write_text(path, rows.to_csv(index=False))
