"""This module tells which test images are left out of a model's scores, and explains why.

It reads these facts from the dataset's data sheet, a report on its contents and problems. In this
module, a row means a line of the result tables: a training method, a variant of one, or a model
that the user supplied.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from shapebias.report.text.wording import listed
from shapebias.spec.registry.regimes import BASE
from shapebias.study.inputs.exclusions import AS_TARGET

Facts = Mapping[str, Any]  # the content of `datasheet.json`, or empty if that cannot be made
NOT_CHECKED = (
    "The test images of {} have not been checked against its training images, so leaked images "
    "may inflate its scores. Run the study again."
)


def left_out_of(facts: Facts, test_set: str, rows: Collection[str]) -> set[str]:
    """Return the paths of the test images that any of the listed models is not scored on.

    Each model is identified by the name of its row in the result tables. The images that are left
    out for every model are included. `test_set` is `base` for the dataset's test split, or else the
    name under which an extra test set's predictions are stored.
    """
    lists = [facts.get("left_out", {}), *(facts.get("left_out_for", {}).get(r, {}) for r in rows)]
    return {path for by_set in lists for path in by_set.get(test_set, ())}


def groups_scored(facts: Facts, probe: str) -> int | None:
    """Return how many independent groups of images are scored in one of the user's extra test sets.

    Related images, such as a video's frames, count once. Return None if `facts`, the stored
    description of the dataset, is empty.
    """
    if not facts:
        return None
    left_out = facts["left_out"][probe]
    return len({group for path, group in facts["groups"][probe].items() if path not in left_out})


def left_out_notes(dataset: str, facts: Facts, asked_for: bool = True) -> Iterator[str]:
    """Yield sentences that say how many images of each test set are left out of scores, and why.

    If `asked_for` is false, skip a set that loses only the images that the study file sets aside.
    """
    if not facts:
        return
    for row, by_set in {None: facts["left_out"], **facts["left_out_for"]}.items():
        for test_set, causes in by_set.items():
            is_unexpected = test_set == BASE or set(causes.values()) - set(AS_TARGET.values())
            if causes and (asked_for or is_unexpected):
                total = facts["test_images"][test_set]
                total -= len(facts["left_out"][test_set]) if row else 0
                images = f"test images of {dataset}"
                images = images if test_set == BASE else f"images of {test_set.partition('_')[2]}"
                counts = (
                    f"those that {why} ({n:,})" for why, n in Counter(causes.values()).items()
                )
                yield (
                    f"{row or 'Every model'} is scored on {total - len(causes):,} of the {total:,} "
                    f"{images}, without {listed(counts)}."
                    + " Its differences from other rows use the same images."
                    * bool(row)
                )


def score_notes(dataset: str, facts: Facts, asked_for: bool = True) -> list[str]:
    """Return the notes to print beside a dataset's scores.

    They say which test images overlap with the training data, and which were left out of the
    scores.
    """
    if not facts:
        return [NOT_CHECKED.format(dataset)]
    leaks = (f"{dataset}: {leak}" for leak in facts["leaks"])
    return [*leaks, *left_out_notes(dataset, facts, asked_for)]
