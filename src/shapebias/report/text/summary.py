"""The results that the report shows together: those of one dataset and one model of the grid."""

from collections.abc import Iterator
from itertools import product

from shapebias.evaluation.probes.cues.verdict import Limit, Verdict, verdict_of
from shapebias.report.analysis import recommendation
from shapebias.report.analysis.outcomes import Outcome
from shapebias.report.results import Results
from shapebias.report.text.rows import part_title, row_titles
from shapebias.report.text.wording import claim
from shapebias.spec.frozen import Study
from shapebias.spec.registry.probes import CUES


class Summary:
    """`choice` compares these rows with their own Base. `answer` covers the whole dataset."""

    def __init__(self, study: Study, results: Results, dataset: str, model: str) -> None:
        self.study, self.dataset, self.model = study, dataset, model
        self.title, self.answer = part_title(study, dataset, model), results.answers[dataset]
        self.outcomes = [
            o for o in self.answer.outcomes if study.config.shown_under(o.cell.model) == model
        ]
        self.accuracies, self.comparisons, self.probes = (
            results.part(name, dataset, model) for name in ("summary", "comparisons", "probes")
        )
        self.label_curve = (curve := results.frames["label_curve"])[curve.dataset == dataset]
        self.test_sets = study.test_sets_of(dataset)
        self.choice = recommendation.recommend(study, self.outcomes)
        self.good_enough = self.answer.good_enough  # the top-1 accuracy, in percent

    def is_good_enough(self, outcome: Outcome, test_set: str) -> bool:
        return self.answer.is_good_enough(outcome, test_set)

    @property
    def main_rows(self) -> list[Outcome]:
        """Return Base and the answer's model, or every row if Base has no result."""
        if not (base := self.choice.base):
            return self.outcomes
        return [o for o in self.outcomes if o is base or o is self.answer.best]

    def title_of(self, outcome: Outcome) -> str:
        return row_titles(self.study)[outcome.cell.regime]

    def verdict(self, outcome: Outcome | None) -> Verdict | None:
        """Return which cue a model relies on, or None if the probe `cues` has no result for it."""
        if not (outcome and CUES in outcome.probes):
            return None
        config = self.study.config
        key = f"probe_images_for.{CUES}" if CUES in config.probe_images_for else "probe_images"
        return verdict_of(outcome.probes[CUES][0], Limit(f"`{key}`", config.probe_limit(CUES)))

    def cue_verdicts(self) -> Iterator[tuple[str, str]]:
        """Yield which cue each of the main rows relies on, with the evidence."""
        for outcome in self.main_rows:
            if verdict := self.verdict(outcome):
                yield claim(verdict.name, self.title_of(outcome)), verdict.reason


def summaries(study: Study, results: Results) -> list[Summary]:
    parts = product(study.config.grid.datasets, study.config.shown_models)
    return [Summary(study, results, *part) for part in parts]
