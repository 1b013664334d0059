"""The jobs of one cell. A search derives later jobs from finished runs, so the list grows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from shapebias.spec.specs import Spec
from shapebias.study.grid import Cell
from shapebias.study.search import halving, widening
from shapebias.study.stages.evaluate import FindCauses, FollowUp, LabelCurve, Predict, Probe
from shapebias.study.stages.train import Halve, Run, Train, Widen
from shapebias.study.tasks import CellTask


class Rung(NamedTuple):
    runs: list[Train]
    job: Halve
    rung_results: list[halving.RungResult]  # Empty until all runs reach the rung.


class Round(NamedTuple):
    """One batch of a search's runs, with the decision that follows."""

    runs: Sequence[Run]
    job: Widen | None = None  # None if no later job depends on a decision.
    decision: widening.Decision | None = None  # None until the runs have finished.


@dataclass
class CellJobs:
    cell: Cell
    fold: int = 0  # Under cross-validation, a cell has a search of its own in each fold.
    free: tuple[str, ...] = ()  # The hyperparameters that the search may change.
    cuts: list[halving.Cut] = field(default_factory=list)
    # The runs that pass every rung form the first round.
    rungs: list[Rung] = field(default_factory=list)
    rounds: list[Round] = field(default_factory=list)
    repeats: list[Run] = field(default_factory=list)  # The winner, with the other seeds.
    # Once the search has ended, each seed has one selection, and each selection has its follow-ups.
    selections: list[Predict] = field(default_factory=list)
    follow_ups: list[FollowUp[Spec]] = field(default_factory=list)
    label_curve: LabelCurve | None = None  # At most one cell of each dataset has this.
    causes: FindCauses | None = None  # It examines the first selection.

    @property
    def is_settled(self) -> bool:
        """Whether the search has no further runs to add."""
        return bool(self.selections)

    @property
    def tuning(self) -> list[Run]:
        """The search's runs that may train to their end. They all have the first seed."""
        return [run for one in self.rounds for run in one.runs]

    @property
    def first_runs(self) -> Sequence[Run]:
        """A run for each setting of the initial grid."""
        return self.rungs[0].runs if self.rungs else self.rounds[0].runs

    @property
    def runners_up(self) -> list[Run]:
        """The paused runs that were resumed, one per round, as all better ones diverged."""
        in_grid = {run.spec.folder for run in self.first_runs}
        return [run for one in self.rounds[1:] for run in one.runs if run.spec.folder in in_grid]

    @property
    def widenings(self) -> int:
        """How often the search has added values to its grid, which `search.rounds` limits."""
        return max(0, len(self.rounds) - 1 - len(self.runners_up))

    @property
    def at_rungs(self) -> list[Train]:
        """The runs that have not passed every rung, each as the job up to its latest one."""
        latest = {run.spec.folder: run for rung in self.rungs for run in rung.runs}
        passed = {run.spec.folder for run in self.tuning} if latest else set()
        return [run for folder, run in latest.items() if folder not in passed]

    @property
    def tried(self) -> list[Run]:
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
        return [*self.selections, *self.follow_ups, *filter(None, [self.label_curve, self.causes])]

    def goals(self, goal: str = "all") -> list[CellTask[Spec]]:
        """Return the runs and decisions, and the tests too if `goal` is "all"."""
        runs = [*(run for rung in self.rungs for run in rung.runs), *self.tuning, *self.repeats]
        return [*runs, *self.decisions, *(self.tests if goal == "all" else [])]
