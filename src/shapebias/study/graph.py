"""The costly jobs of a study and their dependencies, for Snakemake to run."""

from functools import cached_property

from shapebias.common.errors import UserError
from shapebias.common.files import read_json
from shapebias.common.hashing import digest
from shapebias.spec import paths, specs
from shapebias.spec.frozen import Study
from shapebias.study import grid
from shapebias.study.cell_jobs import CellJobs
from shapebias.study.cell_planner import CellPlanner
from shapebias.study.grid import Cell
from shapebias.study.shared_tasks import SharedTasks
from shapebias.study.stages.cluster import CheckGpu
from shapebias.study.stages.data import Download, FetchWeights
from shapebias.study.stages.evaluate import LabelCurve, Predict
from shapebias.study.stages.train import Run, Train, TrainTogether
from shapebias.study.tasks import CachedTask, CellTask, Task, outputs


class Graph:
    """The jobs of a study. More are added as the searches progress.

    Under cross-validation each fold has a graph of its own, and the first stands for the study: its
    lists of jobs cover all `folds`. Only it has follow-ups, causes, label curves and pilots.
    """

    def __init__(self, study: Study) -> None:
        self.study, self.cells, names = study, grid.cells(study.config), study.datasets
        self.shared = shared = SharedTasks(study)
        self.tasks = shared.tasks
        setup = grid.gpu_spec(study)
        self.gpu_check = shared.add(CheckGpu(study=study, spec=setup)) if setup else None
        self.packs = {name: shared.pack(name) for name in names}
        self.extra_packs = {name: shared.extra_packs(name) for name in names}
        self.test_sets = {name: grid.test_sets(study, name) for name in names}
        self.stylized = {name: shared.stylized(name) for name in names if study.has_paintings}
        self.probe_images = {name: shared.probe_images(name, study.size_of(None)) for name in names}
        self._planners = {cell: CellPlanner(shared, cell) for cell in self.cells}
        self.probe_images_of = {cell: own.probe_images for cell, own in self._planners.items()}
        self._curves = {task.cell: task for task in map(self._label_curve, names) if task}
        self._cell_jobs: dict[Cell, CellJobs] = {}

    @cached_property
    def folds(self) -> list["Graph"]:
        """The graph of each fold, or only this one without cross-validation."""
        return [self, *map(Graph, self.study.each_fold()[1:])] if self.study.fold == 1 else [self]

    def in_fold(self, fold: int) -> "Graph":
        return next(graph for graph in self.folds if graph.study.fold == fold)

    def known(self, output: str) -> Task[specs.Spec] | None:
        return next((graph.tasks[output] for graph in self.folds if output in graph.tasks), None)

    def task(self, output: str) -> Task[specs.Spec]:
        """Return the job that writes a file. Only the cell in its path is planned to find it."""
        if task := self.known(output):
            return task
        names = tuple(output.split("/")[2:5])
        if names in self._planners:
            planner = self._planners[Cell(*names)]
            for graph in self.folds:
                graph.provisional(planner.cell)
            if planner.row.is_fitted:
                planner.pilot()
        elif TrainTogether.list_for(output).exists():
            self.together(specs.TogetherSpec(**read_json(TrainTogether.list_for(output))))
        if not (task := self.known(output)):
            raise UserError(f"{output} is not part of this study, or depends on a deleted run.")
        return task

    def together(self, spec: specs.TogetherSpec) -> TrainTogether:
        runs = tuple(run for run in map(self.task, spec.runs) if isinstance(run, Train))
        return self.shared.add(TrainTogether(study=self.study, spec=spec, runs=runs))

    def advance(self, cell: Cell) -> CellJobs:
        """Plan a cell again, with the runs that have finished by now."""
        jobs = self._cell_jobs[cell] = self._planners[cell].jobs()
        jobs.label_curve = self._curves.get(cell)
        return jobs

    def jobs_of(self, cell: Cell) -> CellJobs:
        return self._cell_jobs.get(cell) or self.advance(cell)

    @property
    def cell_jobs(self) -> list[CellJobs]:
        return [graph.jobs_of(cell) for cell in self.cells for graph in self.folds]

    @property
    def all_runs(self) -> list[Run]:
        return [run for jobs in self.cell_jobs for run in jobs.runs]

    @property
    def goals(self) -> list[CellTask[specs.Spec]]:
        return [task for jobs in self.cell_jobs for task in jobs.goals()]

    @cached_property
    def downloads(self) -> list[Download | FetchWeights]:
        return [task for task in self.tasks.values() if isinstance(task, Download | FetchWeights)]

    @cached_property
    def all_stylized(self) -> list[CachedTask[specs.StylizedSpec]]:
        needed = filter(None, (own.inputs.get("stylized") for own in self._planners.values()))
        return list(dict.fromkeys([*self.stylized.values(), *needed]))

    @property
    def bank(self) -> CachedTask[specs.BankSpec] | None:
        """The style bank of the stylized test set."""
        engine, size = self.study.engine, self.study.size_of(None)
        return self.shared.stylizer(engine, size).bank if self.stylized else None

    @property
    def pilots(self) -> list[Train]:
        return [planner.pilot() for planner in self._planners.values() if planner.row.is_fitted]

    @property
    def checks(self) -> list[Task[specs.Spec]]:
        return [*self.pilots, *filter(None, [self.gpu_check])]

    def provisional(self, cell: Cell) -> Predict | None:
        """Return a job that tests the best of the runs that had finished at the study's start."""
        runs = {run.output: run for run in self.jobs_of(cell).tuning}
        finished = [runs[n] for n in self.study.provisional.get(str(cell), ()) if n in runs]
        return self._planners[cell].selection(finished) if finished else None

    def partly_trained(self) -> dict[str, tuple[str, ...]]:
        """Return the finished runs of each cell whose search also has unfinished ones."""
        found: dict[str, tuple[str, ...]] = {}
        for jobs in self.cell_jobs:
            finished = [run.output for run in jobs.tuning if run.is_done()]
            if 0 < len(finished) < len(jobs.tuning):
                found[str(jobs.cell)] = (*found.get(str(jobs.cell), ()), *finished)
        return found

    def without_training(self) -> list[CellTask[specs.Spec]]:
        """Return the tests that need no further training."""

        def ready(task: Task[specs.Spec]) -> bool:
            return task.is_done() if isinstance(task, Run) else all(map(ready, task.needs))

        known = [task for jobs in self.cell_jobs for task in jobs.tests if ready(task)]
        so_far = (graph.provisional(cell) for graph in self.folds for cell in self.cells)
        return [*known, *filter(None, so_far)]

    def cell_digest(self, cell: Cell) -> str:
        """Return a hash of all that determines a cell's results. It is known before the search."""
        config, jobs, planner = self.study.config, self.jobs_of(cell), self._planners[cell]
        first = jobs.first_runs
        selection = planner.selection(first[:1])
        further = filter(None, [jobs.label_curve, planner.causes(selection)])
        tests = outputs([selection, *planner.follow_ups(selection), *further])
        return digest(outputs(first), config.grid.seeds, config.search.rounds, tests, *jobs.cuts)

    def cell_target(self, jobs: CellJobs, goal: str) -> str:
        key = self.in_fold(jobs.fold).cell_digest(jobs.cell)[:16]
        return paths.CELL_TARGET.format(**jobs.cell._asdict(), goal=goal, key=key)

    def fold_with(self, cell: Cell, key: str) -> "Graph":
        """Return the graph whose target for this cell has the wildcard `key`."""
        return next((g for g in self.folds[1:] if g.cell_digest(cell).startswith(key)), self)

    def _label_curve(self, dataset: str) -> LabelCurve | None:
        """Use the backbones of the adapting row that has most, or else of all `frozen` rows."""
        study = self.study
        if study.fold > 1 or not (study.has_label_curves and self.extra_packs[dataset]):
            return None
        found = [p for cell, p in self._planners.items() if cell.dataset == dataset and p.backbones]
        best = max(found, key=lambda own: (bool(own.row.targets), len(own.backbones)))
        backbones = best.backbones
        if not best.row.targets:
            size = next(iter(backbones)).size
            backbones = {s: w for own in found for s, w in own.backbones.items() if s.size == size}
        spec = specs.LabelCurveSpec(
            backbones=tuple(backbones),
            table=study.tables[dataset],
            seed=study.config.seed,
            version=specs.CURVE_VERSION,
        )
        features = self.shared.test_features(dataset, backbones)
        return self.shared.add(
            LabelCurve(
                study=study, spec=spec, cell=best.cell, photos=best.photos, features=features
            )
        )
