"""What the report says about each shifted set: why the model fails there, and the next step."""

from collections.abc import Iterator
from typing import Any

import yaml

from shapebias.evaluation.causes.evidence import LARGE_DROP, SHORTCUT, Explanation
from shapebias.report.analysis.causes import Examined
from shapebias.report.pages.cause_sections import cause_section
from shapebias.report.results import Results
from shapebias.report.text.causes import ALIKE, repairs
from shapebias.report.text.labels import FIRST_LABELS, labels_in_use, labels_to_get
from shapebias.report.text.shortcuts import shortcut_warnings
from shapebias.report.text.summary import Summary
from shapebias.spec.registry.model_sources import DEFAULT_TEACHER, TEACHER_SIZE
from shapebias.spec.registry.regimes import FROZEN_ADAPT, LABELLED

Step = tuple[str, str]  # what to do, and any lines for the study file


class Shifts:
    """The sections on one dataset's shifted sets, for one model of the grid."""

    def __init__(self, summary: Summary, results: Results) -> None:
        self.summary, self.study = summary, summary.study
        self.outcome = next((o for o in summary.outcomes if o.cell in results.causes), None)
        self.found = results.causes[self.outcome.cell] if self.outcome else {}

    def sections(self) -> Iterator[dict[str, Any]]:
        for name in self.study.shifted_sets(self.summary.dataset):
            found = self.found.get(name)
            yield {
                "title": self._title(name, found),
                "experiment": found and _shown(found),
                "step": self.next_step(name, found.explanation if found else None),
            }

    def _title(self, name: str, found: Examined | None) -> str:
        if (
            found
            and self.outcome
            and found.explanation.is_clear
            and found.explanation.drop >= LARGE_DROP
        ):
            return f"Why {self.summary.title_of(self.outcome)} fails on {name}"
        if found and self.outcome:
            return f"{self.summary.title_of(self.outcome)} on {name}"
        return f"On {name}"

    def untested(self) -> str:
        """Return why a set has no experiment."""
        if not self.study.examined_row:
            return "To test why models fail here, run the study with `base` among its regimes."
        return "The test of why the model fails here has no result yet."

    def shortcut(self) -> str:
        """Return the warning about any shortcut, unless a section names it as a cause."""
        named = {c.name for found in self.found.values() for c in found.explanation.named}
        warnings = shortcut_warnings(self.summary.outcomes[0].facts)
        if SHORTCUT in named or not warnings:
            return ""
        return " ".join([*warnings, "A model that uses this will fail on other images.", ALIKE])

    def next_step(self, name: str, found: Explanation | None) -> Step | None:
        """Return the step that fits a set's cause, or None if no step is needed or clear yet."""
        summary, best = self.summary, self.summary.answer.best
        if not (best and all(outcome.is_complete for outcome in summary.outcomes)):
            return None
        if name not in summary.test_sets:
            # A folder of target images has no score. Labels are needed only if there are none.
            dataset = summary.dataset
            if LABELLED in self.study.targets_of(dataset) or self.study.extra_tests[dataset]:
                return None
            return self._label_new_images(FIRST_LABELS, "")
        if not summary.answer.score(best, name) or summary.is_good_enough(best, name):
            return None
        repair = " ".join(repairs(found)) if found else ""
        if found and repair:
            repaired = found.accuracy + found.named[0].won_back.value
            if repaired >= summary.good_enough:
                return f"{repair} Undoing that difference already gives {repaired:.0f}%.", ""
        count, evidence = labels_to_get(summary, name, summary.good_enough)
        if self._can_spare(name, count):
            words = f"Train on {count} of this set's labelled images, and test on the rest."
            step = self._with_labels(f"{words}{evidence}", {name: count})
        else:
            step = self._label_new_images(count, evidence)
        # New labels help, but a shortcut stays in the training data until it is removed.
        return (f"{ALIKE} {step[0]}", step[1]) if repair == ALIKE else step

    def _can_spare(self, name: str, count: int) -> bool:
        """Return whether a test set could supply so many labels, and still be a test."""
        study, dataset = self.study, self.summary.dataset
        if not isinstance(study.config.datasets[dataset].labelled or {}, dict):
            return False
        images = study.sets_of(dataset)[study.extra_columns[name]].count
        return count > labels_in_use(study, dataset, name) and 2 * count <= images

    def _label_new_images(self, count: int, evidence: str) -> Step:
        words = f"Label {count} random images from this site, in a folder for each class."
        return self._with_labels(f"{words}{evidence}", "FOLDER")

    def _with_labels(self, words: str, labelled: object) -> Step:
        lines: dict[str, object] = {"datasets": {self.summary.dataset: {"labelled": labelled}}}
        rows = self.study.config.rows.values()
        if not any(row.regime == FROZEN_ADAPT and row.train.use_labelled for row in rows):
            row = {"regime": FROZEN_ADAPT, "model": list(DEFAULT_TEACHER)}
            lines["variants"] = {"with_labels": row | {"train": {"image_size": TEACHER_SIZE}}}
        code = yaml.safe_dump(lines, default_flow_style=None, allow_unicode=True).strip()
        return f"{words} Merge this into the study file, and run it again:", code


def _shown(found: Examined) -> dict[str, Any]:
    pictures = {name: path.read_bytes() for name, path in found.pictures.items()}
    return cause_section(found.explanation, pictures)
