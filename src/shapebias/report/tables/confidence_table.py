"""One model's rows of `tables/confidence.csv`, for the report and the model card."""

from collections.abc import Mapping

import pandas as pd

from shapebias.report.tables.accuracy_tables import interval
from shapebias.report.tables.formats import Table

CAPTION = (
    "Accuracy if only the images that reach a confidence are kept. Each cell has the top-1 "
    "accuracy in percent, its 95% interval, and the share of the test set that is kept."
)
NO_PROMISE = (
    "These figures hold only for images like those of each test set. At a site without labelled "
    "test images no threshold promises any accuracy, as a model can be confident and wrong there."
)


def confidence_table(rows: pd.DataFrame, titles: Mapping[str, str]) -> Table:
    """Return a row for each threshold and a column for each test set, which `titles` may rename."""
    names = list(dict.fromkeys(rows.test_set))
    lines = [
        [f"{least:g}" if least else "any", *map(_cell, own.to_dict("records"))]
        for least, own in rows.groupby("min_confidence")
    ]
    header = ["Least confidence", *(titles.get(name, name) for name in names)]
    return Table(CAPTION, header, lines, [NO_PROMISE], 1)


def _cell(row: Mapping[str, float]) -> str:
    if not row["images"]:
        return "none kept"
    return f"{row['accuracy']:.1f} {interval(row['low'], row['high'])} on {row['kept']:.0f}%"
