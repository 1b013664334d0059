"""What the report says about labelled target images: what they show, and how many more to label."""

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING

from shapebias.spec.frozen import Study
from shapebias.spec.registry.regimes import LABELLED

if TYPE_CHECKING:
    from shapebias.report.text.summary import Summary

FIRST_LABELS = 30  # Without a curve to go by, this is the first number to try.


def cross_validations(summary: "Summary") -> Iterator[tuple[str, str, str]]:
    """Yield a claim, its evidence and a command for each head whose labels are the only test."""
    if summary.study.extra_tests[summary.dataset]:
        return
    for outcome in summary.outcomes:
        record = outcome.winner and outcome.runs[outcome.winner]
        if outcome.winner and record and (found := record.get("cross_validation")):
            yield (
                f"{summary.title_of(outcome)} has a cross-validated accuracy of "
                f"{found['value']:.1f}% ({found['low']:.1f} to {found['high']:.1f}) on the "
                f"{found['images']:,} labelled target images.",
                "This is not a test score: each image was predicted by a head that was fitted "
                "without it and its group. It holds for new images only if these were picked at "
                "random. To use the head that was fitted to them all:",
                f"shapebias predict {shlex.quote(outcome.winner.folder.as_posix())} new_images",
            )


def labels_in_use(study: Study, dataset: str, test_set: str) -> int:
    """Return how many labelled images may come from a test set's site. A folder's all count."""
    labelled = study.targets_of(dataset).get(LABELLED)
    files = labelled.files if labelled else {}
    return len(files.get(study.extra_columns[test_set]) or files.get(LABELLED, ()))


def labels_to_get(summary: "Summary", test_set: str, enough: float) -> tuple[int, str]:
    """Return how many labels a site should have in all, and a sentence with the evidence.

    That is the fewest with which the label curve reaches the accuracy `enough`, or else the most
    that it covers.
    """
    curve, used = summary.label_curve, labels_in_use(summary.study, summary.dataset, test_set)
    more = list(curve[(curve.test_set == test_set) & (curve.labels > used)].itertuples())
    if not more:
        return max(FIRST_LABELS, 2 * used), ""
    point = next((point for point in more if point.accuracy >= enough), more[-1])
    short = "" if point.accuracy >= enough else ", so it may take more"
    return point.labels, (
        f" With {point.labels}, frozen_adapt scores about {point.accuracy:.0f}% on {test_set} "
        f"({point.low:.0f} to {point.high:.0f}){short}."
    )
