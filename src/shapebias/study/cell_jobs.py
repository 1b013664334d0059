"""The jobs of one cell. The later ones follow from its finished runs, so the list grows."""

from dataclasses import dataclass, field
from typing import NamedTuple

from shapebias.spec.specs import Spec
from shapebias.study.grid import Cell
from shapebias.study.search import halving, widening
from shapebias.study.stages.evaluate import FollowUp, Predict, Probe
from shapebias.study.stages.train import Halve, Run, Widen
from shapebias.study.tasks import CellTask


class Rung(NamedTuple):
    runs: list[Run]
    job: Halve
    rung_results: list[halving.RungResult]  # empty until the runs have reached it


class Round(NamedTuple):
    runs: list[Run]
    job: Widen | None  # records the decision; None where nothing depends on one
    decision: widening.Decision | None  # None until the runs have finished


@dataclass
class CellJobs:
    cell: Cell
    free: tuple[str, ...]  # the axes that its search may move
    cuts: list[halving.Cut]
    rungs: list[Rung] = field(default_factory=list)  # the first round has the runs that pass all
    rounds: list[Round] = field(default_factory=list)
    repeats: list[Run] = field(default_factory=list)  # of the winner, with the other seeds
    selections: list[Predict] = field(default_factory=list)  # one for each seed, once settled
    follow_ups: list[FollowUp[Spec]] = field(default_factory=list)  # of each selection

    @property
    def is_settled(self) -> bool:
        return bool(self.selections)

    @property
    def tuning(self) -> list[Run]:
        return [run for one in self.rounds for run in one.runs]

    @property
    def first_runs(self) -> list[Run]:
        """One for each setting of the grid."""
        return self.rungs[0].runs if self.rungs else self.rounds[0].runs

    @property
    def runners_up(self) -> list[Run]:
        """Each had paused, and got a round to itself as all that went on before it diverged."""
        in_grid = {run.spec.setting for run in self.first_runs}
        return [run for one in self.rounds[1:] for run in one.runs if run.spec.setting in in_grid]

    @property
    def widenings(self) -> int:
        """The rounds so far that count towards `widening.rounds`."""
        return max(0, len(self.rounds) - 1 - len(self.runners_up))

    @property
    def at_rungs(self) -> list[Run]:
        """The runs that have not passed every rung, each at the last one that it was sent to."""
        latest = {run.spec.setting: run for rung in self.rungs for run in rung.runs}
        passed = {run.spec.setting for run in self.tuning} if latest else set()
        return [run for setting, run in latest.items() if setting not in passed]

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
        return [*self.selections, *self.follow_ups]

    def goals(self, goal: str = "all") -> list[CellTask[Spec]]:
        runs = [*(run for rung in self.rungs for run in rung.runs), *self.tuning, *self.repeats]
        return [*runs, *self.decisions, *(self.tests if goal == "all" else [])]
