"""Writing the cheap products under `results/`. Any of them can be redone at any time."""

from pathlib import Path

import pandas as pd

from shapebias.data.images import decode
from shapebias.data.index import read_index
from shapebias.data.shards import Shards
from shapebias.files import write_bytes, write_text
from shapebias.report import figures, tables
from shapebias.report.frames import runs_frame, summary_frame
from shapebias.report.outcomes import FINAL, Outcome, outcomes
from shapebias.report.samples import spread_over_classes
from shapebias.study import paths, records
from shapebias.study.graph import Graph
from shapebias.study.regimes import REGIMES
from shapebias.study.stamps import stamped
from shapebias.style.pictures import crop_photo
from shapebias.text import inert

EXAMPLES = 6


def _write_csv(path: Path, frame: pd.DataFrame) -> None:
    write_text(
        path, frame.apply(lambda c: c.map(inert) if c.dtype.kind == "O" else c).to_csv(index=False)
    )


def write_examples(graph: Graph) -> None:
    config, pairs = graph.study.config, {}
    for dataset, pack in graph.packs.items():
        photos, stylized = Shards(pack.entries), Shards(graph.stylized[dataset].entries)
        train = read_index(pack.folder).photos_in("train", config.split(dataset))
        pairs[dataset] = [
            (
                p.label,
                crop_photo(photos[p.id], config.train.image_size),
                decode(stylized[p.id]),
            )
            for p in spread_over_classes(train, config.seed, EXAMPLES)
        ]
    with stamped(graph, "examples"):
        figures.save(figures.examples_figure(pairs), "examples", graph.study)


def write_tables(graph: Graph) -> None:
    """Tables, figures and predictions of whatever has finished, with the gaps marked."""
    study, found = graph.study, outcomes(graph)
    summary = summary_frame(study, found)
    complete = all(outcome.state in (FINAL, records.DIVERGED) for outcome in found)
    with stamped(graph, "tables", complete=complete):
        _remove_earlier_tables()
        _write_csv(paths.TABLES / "runs.csv", runs_frame(study, found))
        _write_table("summary", summary, tables.summary_table(study, summary))
        for regime in study.config.grid.regimes:
            frame = tables.regime_frame(summary, regime)
            _write_table(regime, frame, tables.regime_table(study, frame, regime))
        for outcome in found:
            _publish_predictions(outcome, study.config.grid.seeds[0])
        figures.save(figures.accuracy_figure(study, summary), "accuracy", study)
        figures.save(figures.curves_figure(study, found), "learning_curves", study)


def summary_text(graph: Graph) -> str:
    return tables.summary_table(graph.study, summary_frame(graph.study, outcomes(graph))).text()


def _remove_earlier_tables() -> None:
    """Those of cells that have left the grid would pass for this study's."""
    copies = Path().glob(paths.PREDICTIONS.format(dataset="*", model="*", regime="*", seed="*"))
    for path in (*copies, *(file for regime in REGIMES for file in paths.table_files(regime))):
        path.unlink(missing_ok=True)


def _write_table(name: str, frame: pd.DataFrame, table: tables.Table) -> None:
    csv, markdown, latex = paths.table_files(name)
    _write_csv(csv, frame)
    write_text(markdown, table.markdown())
    write_text(latex, table.latex())


def _publish_predictions(outcome: Outcome, seed: int) -> None:
    path = Path(paths.PREDICTIONS.format(**outcome.cell._asdict(), seed=seed))
    if outcome.state == FINAL and outcome.predictions_file:
        write_bytes(path, outcome.predictions_file.read_bytes())
    elif outcome.state == records.DIVERGED:
        _write_csv(path, pd.DataFrame(columns=records.PREDICTION_COLUMNS))
