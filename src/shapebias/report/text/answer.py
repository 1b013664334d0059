"""The first screen for one dataset and model, in sentences that are computed from the results."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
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
from shapebias.report.text.wording import listed
from shapebias.spec.frozen import Study
from shapebias.spec.registry.probes import CUES
from shapebias.spec.registry.regimes import BASE

LEANS = {
    "shape": "{} leans on shape.",
    "texture": "{} leans on texture.",
    "colour": "{} leans on colour.",
    "mixed": "{} uses both shape and texture.",
    "unclear": "The data cannot tell what {} leans on.",
}
NO_SHIFT = (
    "No recommendation for real shifts is possible without real shifted images.",
    "Add some from your other lab, camera or artist as `extra_tests`. Stylized photos are no "
    "substitute, as gains on them do not carry over to real drawings.",
)


class Answer:
    def __init__(self, study: Study, results: Results, dataset: str, model: str) -> None:
        self.study, self.dataset, self.model = study, dataset, model
        self.outcomes = [o for o in results.outcomes if o.cell[:2] == (dataset, model)]
        self.summary, self.comparisons, self.probes = (
            results.part(name, dataset, model) for name in ("summary", "comparisons", "probes")
        )
        self.test_sets = study.test_sets_of(dataset)
        self.choice = recommendation.recommend(study, self.outcomes)
        self.too_small = recommendation.too_small(study, self.outcomes[0])
        self.targets = listed(self.test_sets[name] for name in self.choice.targets)

    @property
    def title(self) -> str:
        return f"{self.dataset}, {self.model}"

    def title_of(self, outcome: Outcome) -> str:
        return row_titles(self.study)[outcome.cell.regime]

    def verdict(self, outcome: Outcome | None) -> Verdict | None:
        if not (outcome and CUES in outcome.probes):
            return None
        config = self.study.config
        key = f"probe_images_for.{CUES}" if CUES in config.probe_images_for else "probe_images"
        return verdict_of(outcome.probes[CUES][0], Limit(f"`{key}`", config.probe_limit(CUES)))

    def leanings(self) -> Iterator[tuple[str, str]]:
        """Of Base and of the recommended regime: a claim, and what it rests on."""
        base, chosen = self.choice.base, self.choice.chosen
        if CUES not in self.study.config.probes:
            yield "What the model leans on was not measured.", "Add `probes: [cues]` to the study."
            return
        for outcome in ([base] if chosen is base else [base, chosen]) if base else self.outcomes:
            assert outcome
            if verdict := self.verdict(outcome):
                yield LEANS[verdict.name].format(self.title_of(outcome)), verdict.reason
            else:
                yield f"What {self.title_of(outcome)} leans on has no result yet.", ""

    def advice(self) -> Iterator[tuple[str, str]]:
        """Yield each claim about which regime to use, with its reason."""
        targets, base, chosen, gain, _, as_good = self.choice
        if not (base and chosen):
            if BASE in self.study.config.rows:
                yield "No regime is recommended.", "Base has no result to compare with."
            else:
                yield "No regime is recommended.", "Add `base` to the regimes, to compare with it."
            return
        complete = all(o.is_complete for o in self.outcomes)
        mark = "" if complete else " This is provisional, as results are missing."
        if targets == [BASE]:
            yield NO_SHIFT
        where = " for images like the training images" * (targets == [BASE])
        if gain:
            value, low, high = gain.in_percent().values()
            reason = (
                f"Allowing for this choice, it gains {value:.1f} points ({_span(low, high)}) of "
                f"top-1 on {self.targets}{', on average' * (len(targets) > 1)}."
            )
            reason += " It only just qualified, so confirm that on new images." * (low <= 0)
            if as_good:
                reason += f" The data cannot tell it from {listed(map(self.title_of, as_good))}."
            yield f"Use {self.title_of(chosen)}{where}.", reason + mark
        elif all(o is base or o.cell.regime in self.study.given for o in self.outcomes):
            yield "Base is the only regime of this study.", mark.strip()
        else:
            reason = f"No regime has shown a clear gain on {self.targets} that is worth its losses."
            yield f"Keep Base{where}.", reason + mark

    def effects(self) -> Iterator[ColouredText]:
        """What the recommended model scores on each test set, the photos last."""
        if not (chosen := self.choice.chosen):
            return
        rows = self.summary.set_index("regime")
        changes = {row["test_set"]: row for row in self._against_base(chosen.cell.regime)}
        for name in sorted(self.test_sets, key=lambda name: name == BASE):
            own, words = rows.loc[chosen.cell.regime], self.test_sets[name]
            metric = f" ({METRICS[own.metric].lower()})" * (
                own.metric != "top1" and name in self.study.domains
            )
            if self.too_small.get(name) == 0:
                yield ColouredText(f"On {words}: no image is left to score.")
            elif pd.isna(accuracy := own[f"{name}_accuracy"]):
                yield ColouredText(f"On {words}: no result yet.")
            elif change := changes.get(name):
                before = rows.loc[BASE, f"{name}_accuracy"]
                # The choice went by these test sets, so their own intervals do not hold.
                how = "as measured" if name in self.choice.targets else _change(change)
                text = f"On {words}{metric}: {before:.1f}% to {accuracy:.1f}%, {how}."
                yield ColouredText(text, tone_of(change["low"], change["high"]))
            else:
                span = _span(own[f"{name}_low"], own[f"{name}_high"], "")
                yield ColouredText(f"On {words}{metric}: {accuracy:.1f}% ({span}).")
        if (top1 := self.choice.in_distribution) and chosen.metric != "top1":
            value, low, high = top1.in_percent().values()
            text = f"On photos (top-1): a change of {value:+z.1f} points ({_span(low, high)})."
            yield ColouredText(text, tone_of(low, high))

    def other_losses(self) -> Iterator[ColouredText]:
        """Of the regimes that are not recommended."""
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
        for outcome in self.outcomes:
            if outcome.state not in (FINAL, PROVISIONAL):
                yield f"{self.title_of(outcome)} has no result: {outcome.state}."
        for name, groups in self.too_small.items():
            what = "is a single image, video or group" if groups else "has no image left to score"
            yield f"The test set {name} {what}, so it takes no part in the recommendation."
        for name, words in self.test_sets.items():
            poor = defaultdict(list)
            for outcome in self.outcomes:
                if how := recommendation.against_guessing(self.study, outcome, name):
                    share = recommendation.largest_class_share(self.study, outcome, name)
                    poor[how, share].append(self.title_of(outcome))
            for (how, share), titles in poor.items():
                yield (
                    f"On {words}, {listed(titles)} {'is' if len(titles) == 1 else 'are'} {how} "
                    f"than always predicting the largest class ({share:.1%} in top-1)."
                )
        for outcome in (o for o in self.outcomes if CUES in o.probes):
            for line in only_predictions(outcome.probes[CUES][0]):
                yield f"{self.title_of(outcome)}: {line}"

    def rule(self) -> str:
        return recommendation.RULE.format(targets=self.targets)

    def folder(self) -> str | None:
        """Of the first seed that has a model: no seed is picked by its test result."""
        chosen = self.choice.chosen
        return chosen.selected[0].folder.as_posix() if chosen else None

    def command(self) -> str:
        return f"shapebias predict {shlex.quote(self.folder() or 'RUN')} new_photos"

    def _against_base(self, regime: str) -> Sequence[dict[str, Any]]:
        rows = self.comparisons
        rows = rows[(rows.regime == regime) & (rows.against == BASE) & rows.difference.notna()]
        return list(rows.to_dict("records"))


def answers(study: Study, results: Results) -> list[Answer]:
    parts = dict.fromkeys(outcome.cell[:2] for outcome in results.outcomes)
    return [Answer(study, results, *part) for part in parts]


def _span(low: float, high: float, sign: str = "+") -> str:
    return "one group, so no interval" if pd.isna(low) else f"{low:{sign}.1f} to {high:{sign}.1f}"


def _change(row: dict[str, Any]) -> str:
    span, tone = _span(row["low"], row["high"]), tone_of(row["low"], row["high"])
    if tone not in (GAIN, LOSS):
        return f"which the data cannot tell from no change ({span})"
    doubt = "" if row["p_holm"] < LEVEL else "; not clear after correction"
    return f"a {tone} of {abs(row['difference']):.1f} points ({span}{doubt})"
