"""This module gives the titles and captions of a study's rows, such as its training regimes."""

from shapebias.spec.frozen import Study
from shapebias.training.regimes.regime import caption_of, regime_class


def row_titles(study: Study) -> dict[str, str]:
    """Map the name of each table row to its title. A row that the user named keeps that name."""
    return {
        name: (row.is_built_in and regime_class(name).title) or name
        for name, row in study.config.rows.items()
    }


def row_caption(study: Study, name: str) -> str:
    """Return a row's training method, in words that complete "Test accuracy after ..."."""
    row = study.config.rows[name]
    return caption_of(row.regime, row.views)
