"""This module writes how far accuracy drops under a distribution shift, why, and what to do.

A shifted test set is one of the user's `extra_tests`, such as images from another lab.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import yaml

from shapebias.common.grouping import group_by
from shapebias.data.shortcuts.findings import BACKGROUND
from shapebias.data.shortcuts.shifts import Difference
from shapebias.report.analysis.outcomes import Outcome
from shapebias.report.text.labels import labels_to_get
from shapebias.report.text.shortcuts import shortcut_warnings, shortcuts_in
from shapebias.report.text.wording import claim, listed
from shapebias.spec.registry.model_sources import DEFAULT_TEACHER, TEACHER_SIZE
from shapebias.spec.registry.regimes import BASE, FROZEN_ADAPT

if TYPE_CHECKING:
    from shapebias.report.text.summary import Summary

LARGE_DROP = 10  # A cause and a next step are given for a drop of at least this many points.


class Shifts:
    """This writes the report's sentences on distribution shifts, for one dataset and model.

    It also reports shortcuts, which are simple image properties that give a class away.
    """

    def __init__(self, summary: "Summary") -> None:
        self.summary, self.study, self.facts = summary, summary.study, summary.outcomes[0].facts
        self.base = summary.choice.base or next((o for o in summary.outcomes if o.files), None)
        shifted = (name for name in summary.choice.targets if name != BASE)
        self.drops = {
            name: pair for name in shifted if self.base and (pair := self._top1(self.base, name))
        }
        self.failing = [n for n, (own, other) in self.drops.items() if own - other >= LARGE_DROP]
        self.unusable = [
            name
            for name in self.failing
            if not any(summary.is_good_enough(outcome, name) for outcome in summary.outcomes)
        ]
        verdict = summary.verdict(self.base)
        self.cue, self.shortcuts = verdict and verdict.name, shortcuts_in(self.facts)
        self.is_alarming = bool(self.unusable or self.shortcuts or self.cue == BACKGROUND)

    def _top1(self, outcome: Outcome, test_set: str) -> tuple[float, float] | None:
        """Return a model's top-1 accuracy in percent, in distribution and on another test set."""
        own, other = (outcome.accuracy_on(self.study, name, "top1") for name in (BASE, test_set))
        return (100 * own.estimate().value, 100 * other.estimate().value) if own and other else None

    def findings(self) -> list[tuple[str, str]]:
        """Return the report's findings on distribution shifts and shortcuts, with the evidence.

        A shortcut is a simple image property, such as the background, that gives a class away.
        """
        found = [self._drop(name) for name in self.drops]
        shortcuts = " ".join(w.removeprefix("Shortcut: ") for w in shortcut_warnings(self.facts))
        if shortcuts and self.failing:
            found.append(("The likely cause is a shortcut in the training data.", shortcuts))
        elif shortcuts:
            risk = "A model that uses this will score well here, and fail on other images."
            found.append(("The data have a shortcut.", f"{shortcuts} {risk}"))
        elif self.failing:
            found.append(self._cause())
        return found

    def _drop(self, name: str) -> tuple[str, str]:
        """Return two sentences: how far accuracy drops on an extra test set, and the evidence."""
        assert self.base
        (before, after), title = self.drops[name], self.summary.title_of(self.base)
        scores = f"{title} scores {before:.1f}% top-1 in distribution and {after:.1f}% on {name}"
        change = (
            f"drops by {before - after:.0f} points" if before - after >= 0.5 else "does not drop"
        )
        return f"Accuracy {change} on {name}.", f"{scores}."

    def _differences(self) -> Iterator[tuple[str, Difference]]:
        """Yield each clear difference, such as colour, between the dataset and an extra test set.

        Only the test sets on which the normally trained model fails are considered.
        """
        for name in self.failing:
            probe = self.study.extra_columns[name].removeprefix("extra_")
            rows = (Difference(*row) for row in self.facts.get("differences", {}).get(probe, ()))
            yield from ((name, row) for row in sorted(rows, key=lambda row: -row.auc) if row.words)

    def _cause(self) -> tuple[str, str]:
        """Return the likely cause of the accuracy drop on the extra test sets, with evidence.

        This is used if no simple image property was found to give a class away.
        """
        how = " ".join(
            f"Compared with the training images, in {name} {listed(row.words for _, row in rows)}."
            for name, rows in group_by(self._differences(), lambda pair: pair[0]).items()
        )
        if self.cue in (BACKGROUND, "colour", "texture"):
            return f"The likely cause is that {claim(self.cue, 'the model')}", how
        if how:
            return "The likely cause is that these images look different.", how
        return "The cause is not clear.", "Compare the images class by class in the data sheet."

    def _lines_for_labels(self) -> dict[str, object]:
        """Return the sections of a study file that train `frozen_adapt` on a folder of labels."""
        lines: dict[str, object] = {"datasets": {self.summary.dataset: {"labelled": "FOLDER"}}}
        rows = self.study.config.rows.values()
        if not any(row.regime == FROZEN_ADAPT and row.train.use_labelled for row in rows):
            row = {"regime": FROZEN_ADAPT, "model": list(DEFAULT_TEACHER)}
            lines["variants"] = {"with_labels": row | {"train": {"image_size": TEACHER_SIZE}}}
        return lines

    def next_steps(self) -> Iterator[tuple[str, str]]:
        """Yield each piece of advice on what to try next, with the YAML or the command to use."""
        dataset = self.summary.dataset
        if self.shortcuts or self.cue == BACKGROUND:
            yield (
                "Next, collect or process the images of every class in the same way, or add "
                f"training images from where the model will be used. Then check {dataset} again:",
                "shapebias run splits --cores 2",
            )
        if unsolved := self.unusable:
            wanted = {
                name: labels_to_get(self.summary, name, self.summary.good_enough)
                for name in unsolved
            }
            counts = listed(f"{count} like those of {name}" for name, (count, _) in wanted.items())
            evidence = "".join(sentence for _, sentence in wanted.values())
            yield (
                f"Next, label new images, picked at random, until you have {counts}.{evidence} Put "
                "them into a folder for each class, and merge this into the study file:",
                yaml.safe_dump(self._lines_for_labels(), default_flow_style=None).strip(),
            )
