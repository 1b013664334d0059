"""This module gives titles and captions to the result tables' rows, such as training methods."""

from shapebias.spec.frozen import Study
from shapebias.training.regimes.regime import caption_of, regime_class


def row_titles(study: Study) -> dict[str, str]:
    """Map the name of each row of the result tables, such as a training method, to its title.

    A row that the user named keeps that name as its title, followed by any model of its own.
    """
    return {
        name: (row.is_built_in and regime_class(name).title)
        or (f"{name} ({row.model})" if row.model else name)
        for name, row in study.config.rows.items()
    }


def row_caption(study: Study, name: str) -> str:
    """Return words that describe a training method, and complete "Test accuracy after ..."."""
    row = study.config.rows[name]
    return caption_of(row.regime, row.views)
