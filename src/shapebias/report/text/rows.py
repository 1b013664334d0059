"""Words for the rows of the results: titles, captions, and the data and weights that they use."""

from shapebias.report.analysis.outcomes import Outcome
from shapebias.report.text.wording import listed
from shapebias.spec.frozen import TEST_SET_TITLES, Study
from shapebias.spec.registry.regimes import KINDS, LABELLED, UNLABELLED
from shapebias.spec.specs import ModelSpec
from shapebias.training.regimes.regime import caption_of, regime_class


def row_names(study: Study) -> dict[str, str]:
    """Map each row to its regime's title, or to the name that the user gave it."""
    return {
        name: (row.is_built_in and regime_class(name).title) or name
        for name, row in study.config.rows.items()
    }


def row_titles(study: Study) -> dict[str, str]:
    """Return `row_names`, each followed by any model that the row has of its own."""
    names, rows = row_names(study), study.config.rows
    return names | {name: f"{names[name]} ({row.model})" for name, row in rows.items() if row.model}


def model_title(outcome: Outcome) -> str:
    """Return a title that tells a trained model from all the others of its dataset."""
    name, models = row_names(outcome.study)[outcome.cell.regime], outcome.study.config.grid.models
    has_twins = len(models) > 1 and outcome.row.is_fitted and not outcome.row.model
    return f"{name} with {outcome.cell.model}" if has_twins else name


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


def target_images(study: Study, dataset: str, spec: ModelSpec | None = None) -> str:
    """Count the target images that a run trains on, or else all those of a dataset.

    An image that is in both sets counts as labelled. The result is empty if there are none.
    """
    targets = study.targets_of(dataset)
    hashes: dict[str, set[str]] = {LABELLED: set(), UNLABELLED: set()}
    for key in hashes.keys() & targets.keys():
        if not spec or getattr(spec, key):
            hashes[key] = {each for own in targets[key].files.values() for each in own.values()}
    hashes[UNLABELLED] -= hashes[LABELLED]
    counts = [f"{len(own):,} {key}" for key, own in hashes.items() if own]
    return f"{listed(counts)} target images" if counts else ""


def validation_set(spec: ModelSpec) -> str:
    if spec.target_validation:
        return f"{spec.target_validation.count:,} labelled target images"
    images = listed(TEST_SET_TITLES[name] for name in spec.validation or KINDS[spec.regime].domains)
    if spec.validation_views == "shifted":
        return f"{images} under transforms that no run trained on"
    return f"{images} under the regime's own augmentations" if spec.validation_views else images


def provenance_notes(study: Study) -> list[str]:
    """Say which data, pretrained weights and engines a study used."""
    size, rows = study.config.train.image_size, study.config.rows
    data = "; ".join(f"{name}: {images.title}" for name, images in study.datasets.items())
    used = dict(study.teachers)
    for name, row in study.config.trained:
        if row.train.pretrained or not row.has_loop:
            used[name] = study.models[name]
    names = {own.title: name for name, own in used.items()}
    weights = "; ".join(t if name in t.split() else f"{name}: {t}" for t, name in names.items())
    resized = [f"{n} runs at {study.size_of(n)} px." for n in rows if study.size_of(n) != size]
    notes = [f"Data: {data}; at {size} px.", f"Pretrained weights: {weights or 'none'}.", *resized]
    if resized and study.has_paintings:
        notes.append(f"Their stylized test images are resized from {size} px.")
    for name, model in study.given.items():
        notes.append(
            f"{name} is {model.title}, with no further training. Except for the unedited test "
            f"images, its inputs are resized from {size} px."
        )
    if study.has_paintings:
        notes.append(f"Stylizer: {study.stylizer()}.")
    own = {name: study.stylizer(name) for name in rows}
    return notes + [f"{name} trains with {s}." for name, s in own.items() if s != study.stylizer()]
