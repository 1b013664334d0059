"""This module lists the ImageNet classifiers on which our shape-bias measure is calibrated.

benchmarks/calibrate.py writes their scores to `references.csv`.
"""

from importlib.resources import files

import pandas as pd

from shapebias.report.tables.formats import Table


def references() -> pd.DataFrame:
    with (files("shapebias.report.tables") / "references.csv").open() as file:
        return pd.read_csv(file)


def references_table() -> Table:
    rows = [
        [
            row.model,
            row.verdict,
            f"{row.shape_bias:.0f} [{row.low:.0f}, {row.high:.0f}]",
            f"{row.geirhos:.0f}",
        ]
        for row in references().itertuples()
    ]
    caption = (
        "For reference: ImageNet classifiers on photos of cats, dogs and elephants, in percent."
    )
    notes = ["People score 96 on the stimuli of Geirhos et al. (2019)."]
    return Table(
        caption, ["Model", "Verdict", "Shape bias", "On Geirhos's stimuli"], rows, notes, 2
    )
