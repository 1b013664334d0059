"""The lines with which `shapebias run` ends. They come from the tables, without slow imports."""

import csv
from collections.abc import Iterator

from tabulate import tabulate

from shapebias.spec import paths
from shapebias.spec.registry.regimes import BASE, CROPPED

CAUSES = {"together": "a combination of differences"}  # Other causes are named as in `causes.csv`.


def answer() -> Iterator[str]:
    """Yield the accuracies, the causes of a drop, the report's answer and its path."""
    answers, summary = _rows("answer"), _rows("summary")
    is_unique = len({row["regime"] for row in summary}) == len(summary)
    names = ["regime"] if is_unique else ["dataset", "model", "regime"]
    if any(row["metric"] != "top1" for row in summary):
        names.append("metric")
    filled = (key for key in summary[0] if any(row[key] for row in summary))
    columns = [key for key in filled if key.endswith("_accuracy")]
    columns = [key for key in columns if key != f"{CROPPED}_accuracy"]
    header = [key.removesuffix("_accuracy") for key in columns]
    header = [*names, *("in-distribution" if name == BASE else name for name in header)]
    rows = [
        [*(row[key] for key in names), *(row[key] and f"{float(row[key]):.1f}%" for key in columns)]
        for row in summary
    ]
    sides = ["left" if name in names else "right" for name in [*names, *columns]]
    yield f"{tabulate(rows, header, disable_numparse=True, colalign=sides)}\n"
    for row in _rows("causes"):
        if row["named"] == "True":
            cause = CAUSES.get(row["cause"], row["cause"].replace("_", " "))
            line = f"A cause of the drop on {row['test_set']}: {cause}."
            if row["points_won_back"]:
                line += f" Undoing it wins back {float(row['points_won_back']):.0f} points."
            yield f"{row['dataset']}: {line}" if len(answers) > 1 else line
    for row in answers:
        about = f"{row['dataset']}: " if len(answers) > 1 else ""
        yield from (f"{about}{warning}" for warning in row["warnings"].splitlines())
        yield f"{about}{row['verdict']} {row['evidence']}"
    yield f"Report:  {paths.REPORT.absolute()}"


def _rows(table: str) -> list[dict[str, str]]:
    path = paths.table_files(table)[0]
    if not path.exists():
        return []
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))
