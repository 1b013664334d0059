"""What the report says about a cross-validated study."""

from collections.abc import Iterator

from shapebias.report.text.wording import listed
from shapebias.spec.frozen import Study

TAKE_AWAY = (
    "This is the model of fold 1. Its scores pool all {folds} folds, and estimate what such a "
    "model achieves. Do not pick the fold that scored best, as that is mostly luck."
)
FIRST_FOLD_ONLY = (
    "Test results pool {folds} folds. Whatever needs a single model, such as a probe, a cause, a "
    "learning curve or a chosen setting, is that of fold 1, on that fold's images."
)


def about_folds(study: Study, sentence: str) -> list[str]:
    """Return one of the sentences above, or none if the study has no folds."""
    return [sentence.format(folds=study.config.folds)] if study.config.folds else []


def methods_of_folds(study: Study, dataset: str) -> Iterator[str]:
    """Yield how a dataset, its extra test sets and its target images were divided."""
    yield (
        f"We used {study.config.folds}-fold cross-validation, stratified by class (seed "
        f"{study.config.seed}). Each fold was the test set once, and the other images were split "
        "into about 80% for training and 20% for validation. Hyperparameters and epochs were "
        "chosen within each fold. Any counts, chosen settings and probes below are those of fold 1."
    )
    if names := list(study.extra_tests[dataset]):
        yield f"We divided {listed(names)} into folds too, so that one model scored each image."
