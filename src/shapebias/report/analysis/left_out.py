"""Which test images are left out of the scores, and why."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from shapebias.data.sets.roles import AS_TARGET, GIVEN_SAW
from shapebias.data.sets.table import REJECTED, ImageTable
from shapebias.report.text.wording import listed
from shapebias.spec.frozen import EXTRA
from shapebias.spec.registry.regimes import BASE

Facts = Mapping[str, Any]  # the content of `datasheet.json`, or empty if that cannot be made
REMEDY = re.compile(r" [^.]+ to keep related images together\.$")
NOT_CHECKED = (
    "The test images of {} have not been checked against its training images, so leaked images "
    "may inflate its scores. Run the study again."
)


def unscored(table: ImageTable, test_set: str) -> Counter[str]:
    """Count a test set's images that no model is scored on, by their cause."""
    rows = table.split("test") if test_set == BASE else table.images_of(test_set)
    return Counter(filter(None, (AS_TARGET.get(row.role, row.cause) for row in rows)))


def left_out_notes(dataset: str, table: ImageTable | None, asked_for: bool = True) -> Iterator[str]:
    """Yield sentences that say how many images of each test set are left out of scores, and why.

    If `asked_for` is false, skip a set that loses only the images that the study file sets aside.
    """
    if not table:
        return
    names = dict.fromkeys(row.set for row in table.rows if row.role != REJECTED)
    for name in (name for name in names if name == BASE or name.startswith(EXTRA)):
        images = f"test images of {dataset}" if name == BASE else f"images of {name[len(EXTRA) :]}"
        scored, causes = len(table.scored(name)), unscored(table, name)
        if causes and (asked_for or name == BASE or any(r.cause for r in table.images_of(name))):
            counts = listed(f"those that {why} ({count:,})" for why, count in causes.items())
            total = scored + causes.total()
            share = f"{scored:,} of the {total:,}"
            yield f"Every model is scored on {share} {images}, without {counts}."
        for model in table.seen:
            if seen := scored - len(table.scored(name, model)):
                yield (
                    f"{model} is scored on {scored - seen:,} of the {scored:,} {images}, without "
                    f"those that {GIVEN_SAW} ({seen:,}). Its differences from other rows use the "
                    "same images."
                )


def leak_notes(dataset: str, table: ImageTable | None) -> list[str]:
    """Return the warnings of leaks. A sentence that several share stays only in the last."""
    if not table:
        return [NOT_CHECKED.format(dataset)]
    leaks = [re.split(r"(?<=\.) ", leak) for leak in table.leaks]
    return [
        " ".join([f"{dataset}: {first}", *(s for s in rest if all(s not in o for o in leaks[n:]))])
        for n, (first, *rest) in enumerate(leaks, 1)
    ]


def score_notes(dataset: str, table: ImageTable | None, asked_for: bool = True) -> list[str]:
    """Return the notes on leaks and unscored images for a paper, which has no use for a remedy."""
    leaks = (REMEDY.sub("", note) for note in leak_notes(dataset, table))
    return [*leaks, *left_out_notes(dataset, table, asked_for)]
