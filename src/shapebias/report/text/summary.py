"""This module writes the summary that opens the report, in sentences computed from the results."""

import shlex
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import product
from typing import Any

import pandas as pd

from shapebias.evaluation.probes.cues.verdict import Limit, Verdict, only_predictions, verdict_of
from shapebias.evaluation.statistics import LEVEL
from shapebias.report.analysis import recommendation
from shapebias.report.analysis.outcomes import FINAL, PROVISIONAL, Outcome
from shapebias.report.results import Results
from shapebias.report.tables.accuracy_tables import METRICS, tone_of
from shapebias.report.tables.formats import GAIN, LOSS, ColouredText
from shapebias.report.text.rows import row_titles
from shapebias.report.text.wording import claim, listed
from shapebias.spec.frozen import Study
from shapebias.spec.registry.probes import CUES
from shapebias.spec.registry.regimes import BASE

NO_EXTRA_TESTS = (
    "This study cannot tell which regime is robust to a real distribution shift.",
    "To find out, add test images from another lab, camera or artist as `extra_tests`. Stylized "
    "images are no substitute, because gains on them do not carry over to real drawings.",
)


class Summary:
    """This writes the summary for one dataset and model: which training method to use, and why."""

    def __init__(self, study: Study, results: Results, dataset: str, model: str) -> None:
        self.study, self.dataset, self.model = study, dataset, model
        self.outcomes = [
            o
            for o in results.outcomes
            if (o.cell.dataset, study.config.shown_under(o.cell.model)) == (dataset, model)
        ]
        self.accuracies, self.comparisons, self.probes = (
            results.part(name, dataset, model) for name in ("summary", "comparisons", "probes")
        )
        self.label_curve = (curve := results.frames["label_curve"])[curve.dataset == dataset]
        self.test_sets = study.test_sets_of(dataset)
        self.choice = recommendation.recommend(study, self.outcomes)
        self.too_small = recommendation.too_small(study, self.outcomes[0])
        self.targets = listed(self.test_sets[name] for name in self.choice.targets)

    @property
    def title(self) -> str:
        return f"{self.dataset}, {self.model}"

    @property
    def main_rows(self) -> list[Outcome]:
        """Return the results of ordinary training (Base) and of the recommended training method.

        If Base has no result, return the results of all methods.
        """
        base, chosen = self.choice.base, self.choice.chosen
        return [base, *[chosen] * (chosen is not base)] if base and chosen else self.outcomes

    def title_of(self, outcome: Outcome) -> str:
        return row_titles(self.study)[outcome.cell.regime]

    def verdict(self, outcome: Outcome | None) -> Verdict | None:
        """Return which cue, such as shape or texture, a trained model relies on.

        Return None if the test `cues` has no result for that model.
        """
        if not (outcome and CUES in outcome.probes):
            return None
        config = self.study.config
        key = f"probe_images_for.{CUES}" if CUES in config.probe_images_for else "probe_images"
        return verdict_of(outcome.probes[CUES][0], Limit(f"`{key}`", config.probe_limit(CUES)))

    def cue_verdicts(self) -> Iterator[tuple[str, str]]:
        """Yield which cue, such as shape or texture, each main model relies on, with evidence.

        The main models come from ordinary training (Base) and from the recommended method. If Base
        has no result, every method's model is described instead.
        """
        if CUES not in self.study.config.probes:
            yield "Shape bias was not measured.", "Add `probes: [cues]` to the study file."
            return
        for outcome in self.main_rows:
            if verdict := self.verdict(outcome):
                yield claim(verdict.name, self.title_of(outcome)), verdict.reason
            else:
                yield f"There is no result yet on which cue {self.title_of(outcome)} relies on.", ""

    def advice(self, unusable: Collection[str] = ()) -> Iterator[tuple[str, str]]:
        """Yield each piece of advice on which training method to use, with its reason.

        `unusable` holds the test sets on which every model fails. No method is advised for those.
        """
        targets, base, chosen, gain, _, as_good = self.choice
        if not (base and chosen):
            if BASE in self.study.config.rows:
                yield "No regime is recommended.", "Base has no result to compare with."
            else:
                yield "No regime is recommended.", "Add `base` to the regimes, as the baseline."
            return
        complete = all(o.is_complete for o in self.outcomes)
        mark = "" if complete else " This is provisional, as some results are missing."
        if targets == [BASE]:
            yield NO_EXTRA_TESTS
        where = " for in-distribution images" * (targets == [BASE])
        is_alone = all(o is base or o.cell.regime in self.study.given for o in self.outcomes)
        if set(targets) <= set(unusable) and not is_alone:
            best = f"{self.title_of(chosen)} clearly beats Base, but not by enough." if gain else ""
            yield (
                f"No regime is good enough on {self.targets}.",
                (best or "None clearly beats Base.") + mark,
            )
            return
        if gain:
            value, low, high = gain.in_percent().values()
            reason = (
                f"After correcting for selection bias, it gains {value:.1f} points "
                f"({_span(low, high)}) of top-1 accuracy over Base on {self.targets}"
                f"{', on average' * (len(targets) > 1)}."
            )
            reason += " It won only narrowly, so confirm the gain on new images." * (low <= 0)
            if as_good:
                reason += (
                    f" Its lead over {listed(map(self.title_of, as_good))} is not significant."
                )
            yield f"Use {self.title_of(chosen)}{where}.", reason + mark
        elif is_alone:
            yield "Base is the only regime that this study trains.", mark.strip()
        else:
            reason = (
                f"No regime has a significant gain on {self.targets} that outweighs its losses."
            )
            yield f"Keep Base{where}.", reason + mark

    def effects(self) -> Iterator[ColouredText]:
        """Yield a sentence on the recommended model's accuracy on each test set.

        The in-distribution test set comes last.
        """
        if not (chosen := self.choice.chosen):
            return
        rows = self.accuracies.set_index("regime")
        changes = {row["test_set"]: row for row in self._against_base(chosen.cell.regime)}
        for name in sorted(self.test_sets, key=lambda name: name == BASE):
            own, set_title = rows.loc[chosen.cell.regime], self.test_sets[name]
            metric = f" ({METRICS[own.metric].lower()})" * (
                own.metric != "top1" and name in self.study.domains
            )
            if self.too_small.get(name) == 0:
                yield ColouredText(f"On {set_title}: no image is left to score.")
            elif pd.isna(accuracy := own[f"{name}_accuracy"]):
                yield ColouredText(f"On {set_title}: no result yet.")
            elif change := changes.get(name):
                before = rows.loc[BASE, f"{name}_accuracy"]
                # The regime was chosen on the target test sets, which biases their intervals.
                how = "not bias-corrected" if name in self.choice.targets else _change(change)
                text = f"On {set_title}{metric}: from {before:.1f}% to {accuracy:.1f}%, {how}."
                yield ColouredText(text, tone_of(change["low"], change["high"]))
            else:
                span = _span(own[f"{name}_low"], own[f"{name}_high"], "")
                yield ColouredText(f"On {set_title}{metric}: {accuracy:.1f}% ({span}).")
        if (top1 := self.choice.in_distribution) and chosen.metric != "top1":
            value, low, high = top1.in_percent().values()
            text = f"In-distribution top-1 changes by {value:+z.1f} points ({_span(low, high)})."
            yield ColouredText(text, tone_of(low, high))

    def other_losses(self) -> Iterator[ColouredText]:
        """Yield a sentence for each unrecommended method that loses to ordinary training."""
        for outcome in self.outcomes:
            rows = self._against_base(outcome.cell.regime)
            losses = [
                f"{-row['difference']:.1f} points on {self.test_sets[row['test_set']]} "
                f"({_span(row['low'], row['high'])})"
                for row in rows
                if row["high"] < 0
            ]
            if losses and outcome is not self.choice.chosen:
                yield ColouredText(f"{self.title_of(outcome)} loses {listed(losses)}.", LOSS)

    def warnings(self) -> Iterator[str]:
        """Yield warnings about missing results, tiny test sets and models that are near chance."""
        for outcome in self.outcomes:
            if outcome.state not in (FINAL, PROVISIONAL):
                yield f"{self.title_of(outcome)} has no result: {outcome.state}."
        for name, groups in self.too_small.items():
            what = "is a single image, video or group" if groups else "has no image left to score"
            yield f"The test set {name} {what}, so the recommendation ignores it."
        for name, set_title in self.test_sets.items():
            near_baseline = defaultdict(list)
            for outcome in self.outcomes:
                if how := recommendation.against_guessing(self.study, outcome, name):
                    share = recommendation.largest_class_share(self.study, outcome, name)
                    near_baseline[how, share].append(self.title_of(outcome))
            for (how, share), titles in near_baseline.items():
                yield (
                    f"On {set_title}, {listed(titles)} {'is' if len(titles) == 1 else 'are'} {how} "
                    f"than always predicting the largest class ({share:.1%} top-1 accuracy)."
                )
        for outcome in (o for o in self.outcomes if CUES in o.probes):
            for line in only_predictions(outcome.probes[CUES][0]):
                yield f"{self.title_of(outcome)}: {line}"

    def rule(self) -> str:
        """Return the paragraph that explains how the recommended training method is chosen."""
        return recommendation.RULE.format(targets=self.targets)

    def folder(self) -> str | None:
        """Return the folder of the recommended model, or None if no training method is recommended.

        Of the runs with different seeds, the first that has a model is used, so that no seed is
        picked by its test result.
        """
        chosen = self.choice.chosen
        return chosen.selected[0].folder.as_posix() if chosen else None

    def commands(self) -> str:
        """Return the shell commands that use the recommended model, and that export it."""
        run = shlex.quote(self.folder() or "RUN")
        return f"shapebias predict {run} new_images\nshapebias export {run} exported_model"

    def _against_base(self, regime: str) -> Sequence[dict[str, Any]]:
        rows = self.comparisons
        rows = rows[(rows.regime == regime) & (rows.against == BASE) & rows.difference.notna()]
        return list(rows.to_dict("records"))


def summaries(study: Study, results: Results) -> list[Summary]:
    """Return one summary for each pair of dataset and model in the study."""
    parts = product(study.config.grid.datasets, study.config.shown_models)
    return [Summary(study, results, *part) for part in parts]


def _span(low: float, high: float, sign: str = "+") -> str:
    return "one group, so no interval" if pd.isna(low) else f"{low:{sign}.1f} to {high:{sign}.1f}"


def _change(row: dict[str, Any]) -> str:
    """Describe a difference from ordinary training as a gain, a loss or not significant."""
    span, tone = _span(row["low"], row["high"]), tone_of(row["low"], row["high"])
    if tone not in (GAIN, LOSS):
        return f"which is not a significant change ({span})"
    doubt = "" if row["p_holm"] < LEVEL else "; not significant after Holm's correction"
    return f"a {tone} of {abs(row['difference']):.1f} points ({span}{doubt})"
