"""This module gives the words by which tables, figures and pages refer to a study's rows."""

from shapebias.spec.frozen import Study
from shapebias.training.regimes.regime import caption_of, regime_class


def row_titles(study: Study) -> dict[str, str]:
    """Return each row's title by its name. A row that the user named keeps that name."""
    return {
        name: (row.is_built_in and regime_class(name).title) or name
        for name, row in study.config.rows.items()
    }


def row_caption(study: Study, name: str) -> str:
    """Return how a row was trained, in words that complete "Test accuracy after ..."."""
    row = study.config.rows[name]
    return caption_of(row.regime, row.views)
