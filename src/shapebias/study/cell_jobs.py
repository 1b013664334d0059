"""This module holds the jobs of one cell (one dataset, model and training method).

The hyperparameter search derives later jobs from finished runs, so the list grows during a study.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from shapebias.spec.specs import Spec
from shapebias.study.grid import Cell
from shapebias.study.search import halving, widening
from shapebias.study.stages.evaluate import FindCauses, FollowUp, LabelCurve, Predict, Probe
from shapebias.study.stages.train import Halve, Run, Widen
from shapebias.study.tasks import CellTask


class Rung(NamedTuple):
    """A rung is an epoch at which the search pauses all runs, so that only the best continue.

    This holds the runs that reach that epoch, the job that compares them, and the outcome.
    """

    runs: list[Run]
    job: Halve
    rung_results: list[halving.RungResult]  # This is empty until all runs reach the rung.


class Round(NamedTuple):
    """A round is one batch of runs in the hyperparameter search, with the decision that follows."""

    runs: list[Run]
    job: Widen | None  # This job records the decision. It is None if no later job depends on one.
    decision: widening.Decision | None  # This is None until the runs have finished.


@dataclass
class CellJobs:
    """This lists the jobs that are known so far for one dataset, model and training method."""

    cell: Cell
    free: tuple[str, ...]  # These are the hyperparameters that the search may change.
    cuts: list[halving.Cut]
    fold: int = 0  # Under cross-validation, a cell has a search of its own in each fold.
    # The runs that pass every rung form the first round.
    rungs: list[Rung] = field(default_factory=list)
    rounds: list[Round] = field(default_factory=list)
    repeats: list[Run] = field(default_factory=list)  # These train the winner with other seeds.
    # Once the search has ended, each seed has one selection, and each selection has its follow-ups.
    selections: list[Predict] = field(default_factory=list)
    follow_ups: list[FollowUp[Spec]] = field(default_factory=list)
    label_curve: LabelCurve | None = None  # At most one cell of each dataset has this.
    causes: FindCauses | None = None  # It examines the first selection.

    @property
    def is_settled(self) -> bool:
        """Return whether the hyperparameter search has no further runs to add."""
        return bool(self.selections)

    @property
    def tuning(self) -> list[Run]:
        """Return the runs of the hyperparameter search that are allowed to train to their end.

        They all use the study's first seed.
        """
        return [run for one in self.rounds for run in one.runs]

    @property
    def first_runs(self) -> list[Run]:
        """Return the runs that start the search, one for each setting of the initial grid."""
        return self.rungs[0].runs if self.rungs else self.rounds[0].runs

    @property
    def runners_up(self) -> list[Run]:
        """Return the paused runs that were resumed because all better-ranked runs diverged.

        The hyperparameter search pauses weaker runs early, and resumes them one per round if
        needed.
        """
        in_grid = {run.spec.setting for run in self.first_runs}
        return [run for one in self.rounds[1:] for run in one.runs if run.spec.setting in in_grid]

    @property
    def widenings(self) -> int:
        """Return how many times the search has added new hyperparameter values to its grid so far.

        The config key `search.rounds` limits this number.
        """
        return max(0, len(self.rounds) - 1 - len(self.runners_up))

    @property
    def at_rungs(self) -> list[Run]:
        """Return the runs that the hyperparameter search has not yet allowed to train to their end.

        The search pauses runs at certain epochs, and lets only the best continue. Each run is
        returned as the job that trains it up to its latest pause.
        """
        latest = {run.spec.setting: run for rung in self.rungs for run in rung.runs}
        passed = {run.spec.setting for run in self.tuning} if latest else set()
        return [run for setting, run in latest.items() if setting not in passed]

    @property
    def tried(self) -> list[Run]:
        """Return one run for each hyperparameter setting in the search, including paused runs."""
        return [*self.at_rungs, *self.tuning]

    @property
    def runs(self) -> list[Run]:
        return [*self.tried, *self.repeats]

    @property
    def decisions(self) -> list[Halve | Widen]:
        return [*(rung.job for rung in self.rungs), *(one.job for one in self.rounds if one.job)]

    @property
    def probings(self) -> list[Probe]:
        return [task for task in self.follow_ups if isinstance(task, Probe)]

    @property
    def tests(self) -> list[CellTask[Spec]]:
        """Return the jobs that evaluate the best models on test images."""
        return [*self.selections, *self.follow_ups, *filter(None, [self.label_curve, self.causes])]

    def goals(self, goal: str = "all") -> list[CellTask[Spec]]:
        """Return the jobs that train the runs, and those that decide which runs to train next.

        If `goal` is "all", the jobs that test the best models are included too.
        """
        runs = [*(run for rung in self.rungs for run in rung.runs), *self.tuning, *self.repeats]
        return [*runs, *self.decisions, *(self.tests if goal == "all" else [])]
