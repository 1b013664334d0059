"""What the report says about a part's shifted sets: why the model fails, and the next step."""

import shlex
from collections.abc import Iterator
from typing import Any

import pandas as pd
import yaml

from shapebias.evaluation.causes.evidence import LARGE_DROP, SHORTCUT, Explanation
from shapebias.report.analysis.dataset_facts import shortcut_warnings
from shapebias.report.results import Part
from shapebias.report.text.causes import ALIKE, cause_section, repairs
from shapebias.report.text.rows import row_titles
from shapebias.spec.registry.model_sources import DEFAULT_TEACHER, TEACHER_SIZE
from shapebias.spec.registry.regimes import FROZEN_ADAPT, LABELLED

FIRST_LABELS = 30  # Without a curve to go by, this is the first number to try.

Step = tuple[str, str]  # what to do, and any lines for the study file


def sections(part: Part) -> Iterator[dict[str, Any]]:
    cell = next((o.cell for o in part.outcomes if o.cell in part.results.causes), None)
    for name in part.study.shifted_sets(part.dataset):
        if cell and name in part.results.causes[cell]:
            found, pictures = part.results.causes[cell][name]
            row = row_titles(part.study)[cell.regime]
            fails = found.is_clear and found.drop >= LARGE_DROP
            title = f"Why {row} fails on {name}" if fails else f"{row} on {name}"
            experiment, step = cause_section(found, pictures), _next_step(part, name, found)
            yield {"title": title, "experiment": experiment, "step": step}
        else:
            yield {"title": f"On {name}", "experiment": None, "step": _next_step(part, name, None)}


def shortcut(part: Part) -> str:
    """Return the warning about any shortcut, unless a section names it as a cause."""
    causes = (part.results.causes.get(outcome.cell, {}) for outcome in part.outcomes)
    examined = (each for by_set in causes for each in by_set.values())
    named = {cause.name for each in examined for cause in each.explanation.named}
    warnings = shortcut_warnings(part.results.facts[part.dataset])
    if SHORTCUT in named or not warnings:
        return ""
    return " ".join([*warnings, "A model that uses this will fail on other images.", ALIKE])


def _next_step(part: Part, name: str, found: Explanation | None) -> Step | None:
    """Return the step that fits a set's cause, or None if no step is needed or clear yet."""
    study, dataset, answer = part.study, part.dataset, part.answer
    labelled = study.targets_of(dataset).get(LABELLED)
    if not (answer.best and all(outcome.is_complete for outcome in part.outcomes)):
        return None
    if name not in part.test_sets:
        # A folder of target images has no score. Labels are needed only if there are none.
        return None if labelled or study.extra_tests[dataset] else _label(part, FIRST_LABELS, "")
    if not answer.score(answer.best, name) or answer.is_good_enough(answer.best, name):
        return None
    repair = " ".join(repairs(found)) if found else ""
    if found and repair:
        repaired = found.accuracy + found.named[0].won_back.value
        if repaired >= answer.good_enough:
            return f"{repair} Undoing that difference already gives {repaired:.0f}%.", ""
    # All the images of a labelled folder may come from this set's site.
    files, key = labelled.files if labelled else {}, study.extra_columns[name]
    used = len(files.get(key) or files.get(LABELLED, ()))
    curve = part.results.frame("label_curve")
    count, evidence = labels_to_get(curve[curve.dataset == dataset], name, used, answer.good_enough)
    can_draw = isinstance(study.config.datasets[dataset].labelled or {}, dict)
    can_spare = can_draw and 2 * count <= study.sets_of(dataset)[key].count
    words, lines = _label(part, count, evidence, name if can_spare else None)
    # New labels help, but a shortcut stays in the training data until it is removed.
    return f"{ALIKE} {words}" if repair == ALIKE else words, lines


def labels_to_get(curve: pd.DataFrame, test_set: str, used: int, enough: float) -> tuple[int, str]:
    """Return how many labels a site should have in all, and a sentence with the evidence.

    That is the fewest with which the label curve reaches the accuracy `enough`, or else the most
    that it covers.
    """
    more = list(curve[(curve.test_set == test_set) & (curve.labels > used)].itertuples())
    if not more:
        return max(FIRST_LABELS, 2 * used), ""
    point = next((point for point in more if point.accuracy >= enough), more[-1])
    short = "" if point.accuracy >= enough else ", so it may take more"
    return point.labels, (
        f" With {point.labels}, frozen_adapt scores about {point.accuracy:.0f}% on {test_set} "
        f"({point.low:.0f} to {point.high:.0f}){short}."
    )


def _label(part: Part, count: int, evidence: str, test_set: str | None = None) -> Step:
    """Ask for labelled target images: those of a test set, or else new ones."""
    words = f"Label {count} random images from this site, in a folder for each class."
    if test_set:
        words = f"Train on {count} of this set's labelled images, and test on the rest."
    labelled = {test_set: count} if test_set else "FOLDER"
    lines: dict[str, object] = {"datasets": {part.dataset: {"labelled": labelled}}}
    rows = part.study.config.rows.values()
    if not any(row.regime == FROZEN_ADAPT and row.train.use_labelled for row in rows):
        row = {"regime": FROZEN_ADAPT, "model": list(DEFAULT_TEACHER)}
        lines["variants"] = {"with_labels": row | {"train": {"image_size": TEACHER_SIZE}}}
    code = yaml.safe_dump(lines, default_flow_style=None, allow_unicode=True).strip()
    return f"{words}{evidence} Merge this into the study file, and run it again:", code


def cross_validations(part: Part) -> Iterator[tuple[str, str, str]]:
    """Yield a claim, its evidence and a command for each head whose labels are the only test."""
    for outcome in part.outcomes:
        found = outcome.best_record.get("cross_validation")
        if found and outcome.winner and not part.study.extra_tests[part.dataset]:
            yield (
                f"{row_titles(part.study)[outcome.cell.regime]} has a cross-validated accuracy of "
                f"{found['value']:.1f}% ({found['low']:.1f} to {found['high']:.1f}) on the "
                f"{found['images']:,} labelled target images.",
                "This is not a test score: each image was predicted by a head that was fitted "
                "without it and its group. It holds for new images only if these were picked at "
                "random. To use the head that was fitted to them all:",
                f"shapebias predict {shlex.quote(outcome.winner.folder.as_posix())} new_images",
            )
