"""The costly jobs of a study and what each needs. Snakemake schedules them; this only lists.

A cell's later jobs follow from the records of its finished runs, so its course grows with them.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from shapebias.errors import UserError
from shapebias.hashing import digest
from shapebias.study import grid, paths, search, specs
from shapebias.study.frozen import Study
from shapebias.study.grid import Cell
from shapebias.study.supplies import Supplies
from shapebias.study.tasks import Task


class Round(NamedTuple):
    runs: list[Task]
    job: Task | None  # records the decision; None where nothing depends on one
    decision: search.Decision | None  # None until the runs have finished


@dataclass
class Course:
    """A cell's jobs, as far as they can be known."""

    cell: Cell
    free: tuple[str, ...]
    rounds: list[Round] = field(default_factory=list)
    repeats: list[Task] = field(default_factory=list)  # of the winner, with the other seeds
    selections: list[Task] = field(default_factory=list)  # one for each seed, once settled
    probings: list[Task] = field(default_factory=list)  # one for each selection

    @property
    def is_settled(self) -> bool:
        return bool(self.selections)

    @property
    def tuning(self) -> list[Task]:
        return [run for one in self.rounds for run in one.runs]

    @property
    def runs(self) -> list[Task]:
        return [*self.tuning, *self.repeats]

    @property
    def decisions(self) -> list[Task]:
        return [one.job for one in self.rounds if one.job]

    def goals(self, goal: str = "all") -> list[Task]:
        tests = [*self.selections, *self.probings] if goal == "all" else []
        return [*self.runs, *self.decisions, *tests]


class Graph:
    def __init__(self, study: Study) -> None:
        self.study = study
        self.tasks: dict[str, Task] = {}
        self.cells = grid.cells(study.config)
        self.supplies = supplies = Supplies(study, self.tasks)
        self.packs = {name: supplies.pack(name) for name in study.datasets}
        self.stylized = {name: supplies.stylized(name) for name in study.datasets}
        self.probe_images = {name: supplies.probe_images(name) for name in study.datasets}
        self._needs = {cell: self._needs_of(cell) for cell in self.cells}
        self._courses: dict[Cell, Course] = {}

    def task(self, output: str) -> Task:
        """A job lists only its own cell."""
        if output not in self.tasks and (cell := tuple(output.split("/")[2:5])) in self._needs:
            self.pilot(Cell(*cell))
            self.provisional(Cell(*cell))
        if output not in self.tasks:
            raise UserError(f"{output} is not part of this study, or a run before it was deleted.")
        return self.tasks[output]

    def course(self, cell: Cell) -> Course:
        return self._courses.get(cell) or self.advance(cell)

    @property
    def courses(self) -> list[Course]:
        return list(map(self.course, self.cells))

    @property
    def all_runs(self) -> list[Task]:
        return [run for course in self.courses for run in course.runs]

    @property
    def goals(self) -> list[Task]:
        """What the default target asks for, as far as it is known."""
        return [task for course in self.courses for task in course.goals()]

    @cached_property
    def downloads(self) -> list[Task]:
        return [task for task in self.tasks.values() if task.rule in ("download", "fetch_weights")]

    @cached_property
    def all_stylized(self) -> list[Task]:
        needed = (needs["stylized"] for needs in self._needs.values() if "stylized" in needs)
        return list(dict.fromkeys([*self.stylized.values(), *needed]))

    @property
    def pilots(self) -> list[Task]:
        return list(map(self.pilot, self.cells))

    def pilot(self, cell: Cell) -> Task:
        return self._run("train_pilot", cell, grid.pilot_spec(self.course(cell).runs[0].spec))

    def provisional(self, cell: Cell) -> Task | None:
        """The choice among the runs that had finished when the study was started."""
        runs = {run.output: run for run in self.course(cell).tuning}
        finished = [
            runs[name] for name in self.study.provisional.get(str(cell), ()) if name in runs
        ]
        return self.selection(cell, finished) if finished else None

    def partly_trained(self) -> dict[str, tuple[str, ...]]:
        """The finished runs of each cell that has some, but not all."""
        finished = ((c, tuple(r.output for r in c.tuning if r.is_done())) for c in self.courses)
        return {str(c.cell): runs for c, runs in finished if 0 < len(runs) < len(c.tuning)}

    def without_training(self) -> list[Task]:
        """The selections and probes that finished runs allow."""

        def ready(task: Task) -> bool:
            needs = task.needs.values()
            return task.is_done() if task.rule == "train" else all(map(ready, needs))

        known = [task for c in self.courses for task in (*c.selections, *c.probings) if ready(task)]
        return [*known, *filter(None, map(self.provisional, self.cells))]

    def recipe(self, cell: Cell) -> str:
        """A digest of all that determines a cell's results, known before its search."""
        config, first = self.study.config, self.course(cell).rounds[0].runs
        tests = [self.stylized[cell.dataset].spec.digest, self._probes(cell)]
        return digest([run.output for run in first], config.grid.seeds, config.search.rounds, tests)

    def stand_in(self, cell: Cell, goal: str) -> str:
        """A target for the jobs of a cell that searches, whichever they turn out to be."""
        return paths.CELL_GOAL.format(**cell._asdict(), goal=goal, key=self.recipe(cell)[:16])

    def advance(self, cell: Cell) -> Course:
        """Follow the search as far as its runs have finished."""
        config = self.study.config
        first_seed, *other_seeds = config.grid.seeds
        settings = list(grid.settings(config.rows[cell.regime]))
        course = self._courses[cell] = Course(cell, search.free_axes(settings))
        searching = bool(config.search.rounds and course.free)
        winner: specs.Setting | None = settings[0]
        if not (searching or (other_seeds and len(settings) > 1)):
            course.rounds.append(Round(self._runs(cell, settings, first_seed), None, None))
            settings = []
        while settings:
            course.rounds.append(self._round(course, self._runs(cell, settings, first_seed)))
            if not (decision := course.rounds[-1].decision):
                return course
            winner, settings = decision.winner, [step.setting for step in decision.steps]
        if winner:
            course.repeats = [self._runs(cell, [winner], seed)[0] for seed in other_seeds]
        choices = (course.tuning, *([run] for run in course.repeats))
        course.selections = [self.selection(cell, runs) for runs in choices]
        if self._probes(cell):
            course.probings = [self._probing(selection) for selection in course.selections]
        return course

    def _add(
        self, rule: str, cell: Cell, names: dict[str, Any], spec: Any, needs: dict[str, Task]
    ) -> Task:
        task = Task(rule, cell._asdict() | names, spec, needs, subject=cell)
        return self.tasks.setdefault(task.output, task)

    def _needs_of(self, cell: Cell) -> dict[str, Task]:
        study, supplies = self.study, self.supplies
        needs = {
            "photos": self.packs[cell.dataset],
            "weights": supplies.weights(study.models[cell.model]),
        }
        (spec,) = grid.run_specs(
            study, cell, [next(grid.settings(study.config.rows[cell.regime]))], 0
        )
        if spec.stylized:
            needs["stylized"] = supplies.stylized(cell.dataset, cell.regime)
        return needs | (supplies.stylizer(study.engine_of(cell.regime)) if spec.online else {})

    def _run(self, rule: str, cell: Cell, spec: specs.RunSpec) -> Task:
        names = {"setting": spec.folder.partition("/")[0], "seed": spec.seed}
        return self._add(rule, cell, names, spec, self._needs[cell])

    def _runs(self, cell: Cell, settings: Iterable[specs.Setting], seed: int) -> list[Task]:
        return [
            self._run("train", cell, s) for s in grid.run_specs(self.study, cell, settings, seed)
        ]

    def _round(self, course: Course, runs: list[Task]) -> Round:
        so_far = [*course.tuning, *runs]
        spec = specs.DecisionSpec(
            runs=tuple(sorted(run.spec.folder for run in so_far)),
            free=course.free,
            round=len(course.rounds),
            is_last=len(course.rounds) >= self.study.config.search.rounds,
            version=specs.SEARCH_VERSION,
        )
        names = {"key": f"round{spec.round}-{spec.digest}"}
        job = self._add("decide", course.cell, names, spec, {run.output: run for run in so_far})
        return Round(runs, job, decision_of(job))

    def selection(self, cell: Cell, runs: Sequence[Task]) -> Task:
        stylized = self.stylized[cell.dataset]
        folders = tuple(sorted(run.spec.folder for run in runs))
        spec = specs.SelectionSpec(
            runs=folders, stylized=stylized.spec, version=specs.PREDICT_VERSION
        )
        needs = {"photos": self.packs[cell.dataset], "stylized": stylized}
        needs |= {run.output: run for run in runs}
        return self._add("predict", cell, {"key": spec.digest}, spec, needs)

    def _probes(self, cell: Cell) -> tuple[tuple[str, str], ...]:
        config = self.study.config
        probes = {name: task.spec.digest for name, task in self.probe_images[cell.dataset].items()}
        if "separability" in config.probes:
            limit = config.probe_limit("separability")
            probes["separability"] = digest(limit, specs.PROBE_VERSION)[:16]
        return tuple(sorted(probes.items()))

    def _probing(self, selection: Task) -> Task:
        cell = selection.subject
        spec = specs.ProbingSpec(selection=selection.spec.digest, probes=self._probes(cell))
        needs = {"selection": selection, **self.probe_images[cell.dataset]}
        if "separability" in self.study.config.probes:
            needs |= {name: selection.needs[name] for name in ("photos", "stylized")}
        return self._add("probe", cell, {"key": spec.digest}, spec, needs)


def decision_of(job: Task) -> search.Decision | None:
    tried = {}
    for run in job.needs.values():
        if not (record := run.record()):
            return None
        tried[run.spec.setting] = record
    return search.decide(tried, job.spec.free, job.spec.is_last)
