"""This module holds the jobs of one cell (one combination of dataset, model and regime).

The hyperparameter search derives later jobs from finished runs, so the list grows during a study.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from shapebias.spec.specs import Spec
from shapebias.study.grid import Cell
from shapebias.study.search import halving, widening
from shapebias.study.stages.evaluate import FollowUp, Predict, Probe
from shapebias.study.stages.train import Halve, Run, Widen
from shapebias.study.tasks import CellTask


class Rung(NamedTuple):
    """A rung is an epoch at which successive halving pauses runs and lets the best continue."""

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
    """This lists the jobs that are known so far for one dataset, model and regime."""

    cell: Cell
    free: tuple[str, ...]  # These are the hyperparameters that the search may change.
    cuts: list[halving.Cut]
    # The runs that pass every rung form the first round.
    rungs: list[Rung] = field(default_factory=list)
    rounds: list[Round] = field(default_factory=list)
    repeats: list[Run] = field(default_factory=list)  # These train the winner with other seeds.
    # Once the search has ended, each seed has one selection, and each selection has its follow-ups.
    selections: list[Predict] = field(default_factory=list)
    follow_ups: list[FollowUp[Spec]] = field(default_factory=list)

    @property
    def is_settled(self) -> bool:
        """Return whether the hyperparameter search has no further runs to add."""
        return bool(self.selections)

    @property
    def tuning(self) -> list[Run]:
        """Return the runs of all search rounds, which use the first seed and train to their end."""
        return [run for one in self.rounds for run in one.runs]

    @property
    def first_runs(self) -> list[Run]:
        """Return the runs that start the search, one for each setting of the initial grid."""
        return self.rungs[0].runs if self.rungs else self.rounds[0].runs

    @property
    def runners_up(self) -> list[Run]:
        """Return the paused runs that were resumed because all better-ranked runs diverged.

        Each of these runs has a search round of its own.
        """
        in_grid = {run.spec.setting for run in self.first_runs}
        return [run for one in self.rounds[1:] for run in one.runs if run.spec.setting in in_grid]

    @property
    def widenings(self) -> int:
        """Return how many of the search rounds so far count towards the limit `search.rounds`."""
        return max(0, len(self.rounds) - 1 - len(self.runners_up))

    @property
    def at_rungs(self) -> list[Run]:
        """Return the runs that successive halving has not let train to their end.

        Each run is returned as the task that trains up to its latest rung (an epoch at which runs
        pause and are compared).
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
        """Return the tasks that evaluate the selected models on test images."""
        return [*self.selections, *self.follow_ups]

    def goals(self, goal: str = "all") -> list[CellTask[Spec]]:
        """Return the training runs and search decisions, plus the tests if `goal` is "all"."""
        runs = [*(run for rung in self.rungs for run in rung.runs), *self.tuning, *self.repeats]
        return [*runs, *self.decisions, *(self.tests if goal == "all" else [])]
