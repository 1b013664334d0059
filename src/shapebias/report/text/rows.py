"""Titles and captions for the rows of the results, and for the parts that group them."""

from shapebias.report.analysis.outcomes import Outcome
from shapebias.report.text.wording import listed
from shapebias.spec.frozen import Study
from shapebias.spec.registry.regimes import LABELLED, UNLABELLED
from shapebias.training.regimes.regime import caption_of, regime_class


def row_names(study: Study) -> dict[str, str]:
    """Map each row to its regime's title, or to the name that the user gave it."""
    return {
        name: (row.is_built_in and regime_class(name).title) or name
        for name, row in study.config.rows.items()
    }


def row_titles(study: Study) -> dict[str, str]:
    """Return `row_names`, each followed by any model that the row has of its own."""
    return {
        name: f"{title} ({model})" if (model := study.config.rows[name].model) else title
        for name, title in row_names(study).items()
    }


def model_title(study: Study, outcome: Outcome) -> str:
    """Return a title that tells a trained model from all the others of its dataset."""
    _, model, regime = outcome.cell
    has_twins = len(study.config.grid.models) > 1 and not study.config.rows[regime].model
    if has_twins and outcome.row.is_fitted:
        return f"{row_names(study)[regime]} with {model}"
    return row_names(study)[regime]


def part_title(study: Study, dataset: str, model: str) -> str:
    """Return the title of the rows that are shown under one model of the grid.

    It names a model only if that is true of them all, or if several parts must be told apart.
    """
    config = study.config
    models = (row.model or model for row in config.rows.values())
    shown = {*(each for each in models if config.shown_under(each) == model), *study.given}
    if len(shown) == 1:
        return f"{dataset}, {shown.pop()}"
    return f"{dataset}, {model} and others" if len(config.shown_models) > 1 else dataset


def row_caption(study: Study, name: str) -> str:
    """Return words that describe a row, and complete "Test accuracy after ..."."""
    row = study.config.rows[name]
    return caption_of(row.regime, row.views)


def target_images(study: Study, outcome: Outcome | None = None, dataset: str = "") -> str:
    """Count the target images that a model trains on, or else all those of a dataset.

    An image that is in both sets counts as labelled. The result is empty if there are none.
    """
    targets = study.targets_of(outcome.cell.dataset if outcome else dataset)
    hashes: dict[str, set[str]] = {LABELLED: set(), UNLABELLED: set()}
    for key in hashes.keys() & targets.keys():
        if not outcome or getattr(outcome.jobs.runs[0].spec, key):
            hashes[key] = {each for own in targets[key].files.values() for each in own.values()}
    hashes[UNLABELLED] -= hashes[LABELLED]
    counts = [f"{len(own):,} {key}" for key, own in hashes.items() if own]
    return f"{listed(counts)} target images" if counts else ""
