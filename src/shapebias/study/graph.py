"""This module lists the costly jobs of a study and their dependencies, for Snakemake to run."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from shapebias.common.errors import UserError
from shapebias.common.files import read_json
from shapebias.common.hashing import digest
from shapebias.spec import paths, specs
from shapebias.spec.config.rows import backbones_in
from shapebias.spec.frozen import EXTRA, Study, Weights
from shapebias.study import grid
from shapebias.study.cell_jobs import CellJobs, Round, Rung
from shapebias.study.grid import Cell
from shapebias.study.search import halving, widening
from shapebias.study.shared_tasks import SharedTasks, TaskRegister
from shapebias.study.stages import STAGES
from shapebias.study.stages.cluster import CheckGpu
from shapebias.study.stages.data import Download, FetchWeights, Pack
from shapebias.study.stages.evaluate import FindCauses, FollowUp, LabelCurve, Predict
from shapebias.study.stages.style import StylizerParts
from shapebias.study.stages.train import (
    Embed,
    Halve,
    Run,
    ScoreGiven,
    Train,
    TrainPilot,
    TrainTogether,
    Widen,
)
from shapebias.study.tasks import CachedTask, CellTask, Task, outputs


class RunInputs(NamedTuple):
    """These jobs prepare the images and weights that a training run needs before it can start."""

    photos: Pack
    stylized: CachedTask[specs.StylizedSpec] | None
    weights: tuple[FetchWeights, ...]
    stylizer: StylizerParts | None
    targets: tuple[Pack, ...]
    features: tuple[Embed, ...]


class Graph:
    """This holds the jobs of a study, and adds more as the hyperparameter searches progress.

    Under cross-validation each fold has a graph of its own, and the first stands for the study: its
    lists of jobs cover all `folds`. Only it has follow-ups, causes, label curves and pilots.
    """

    def __init__(self, study: Study) -> None:
        self.study = study
        self.tasks = TaskRegister()
        self.cells = grid.cells(study.config)
        setup = grid.gpu_spec(study)
        self.gpu_check = self.tasks.add(CheckGpu(study=study, spec=setup)) if setup else None
        self.shared = shared = SharedTasks(study, self.tasks)
        self.packs = {name: shared.pack(name) for name in study.datasets}
        self.extra_packs = {
            name: tuple(shared.pack(name, EXTRA + key) for key in study.extra_tests[name])
            for name in study.datasets
        }
        self.test_sets = {name: grid.test_sets(study, name) for name in study.datasets}
        self.stylized = {
            name: shared.stylized(name) for name in study.datasets if study.has_paintings
        }
        self.probe_images = {n: shared.probe_images(n, study.size_of(None)) for n in study.datasets}
        self.probe_images_of = {
            cell: shared.probe_images(cell.dataset, study.size_of(cell.regime))
            for cell in self.cells
        }
        self._run_inputs = {
            cell: self._inputs_of(cell) for cell in self.cells if cell.regime not in study.given
        }
        self._head_features = {
            cell: self._test_features(
                cell.dataset, self._backbones(cell), *self._run_inputs[cell].targets
            )
            for cell in self.cells
            if study.config.rows[cell.regime].method.is_head
        }
        curves = filter(None, map(self._label_curve, study.datasets))
        self.label_curves = {task.cell: task for task in curves}
        self._cell_jobs: dict[Cell, CellJobs] = {}

    @cached_property
    def folds(self) -> list["Graph"]:
        """Return the graph of each fold, or only this one without cross-validation."""
        return [self, *map(Graph, self.study.each_fold()[1:])] if self.study.fold == 1 else [self]

    def in_fold(self, fold: int) -> "Graph":
        return next(graph for graph in self.folds if graph.study.fold == fold)

    def known(self, output: str) -> Task[specs.Spec] | None:
        """Return the job that writes an output file, if it has been listed."""
        return next((graph.tasks[output] for graph in self.folds if output in graph.tasks), None)

    def task(self, output: str) -> Task[specs.Spec]:
        """Return the job that writes an output file, or raise `UserError` if there is none.

        To find it, only the jobs of the dataset, model and training method in the path are listed,
        because a running job needs no others.
        """
        if not self.known(output) and (cell := tuple(output.split("/")[2:5])) in self.cells:
            for graph in self.folds:
                graph.provisional(Cell(*cell))
            if cell in self._run_inputs:
                self.pilot(Cell(*cell))
        if not self.known(output) and (listed := TrainTogether.list_for(output)).exists():
            self.together(specs.TogetherSpec(**read_json(listed)))
        if not (task := self.known(output)):
            raise UserError(f"{output} is not part of this study, or depends on a deleted run.")
        return task

    def together(self, spec: specs.TogetherSpec) -> TrainTogether:
        """Return a cluster job that trains several runs."""
        runs = tuple(run for run in map(self.task, spec.runs) if isinstance(run, Train))
        return self.tasks.add(TrainTogether(study=self.study, spec=spec, runs=runs))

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
        """Return the training, search and test jobs that the study needs, as known so far."""
        return [task for jobs in self.cell_jobs for task in jobs.goals()]

    @cached_property
    def downloads(self) -> list[Download | FetchWeights]:
        return [task for task in self.tasks.values() if isinstance(task, Download | FetchWeights)]

    @cached_property
    def all_stylized(self) -> list[CachedTask[specs.StylizedSpec]]:
        needed = filter(None, (inputs.stylized for inputs in self._run_inputs.values()))
        return list(dict.fromkeys([*self.stylized.values(), *needed]))

    @property
    def bank(self) -> CachedTask[specs.BankSpec] | None:
        """Return the job that embeds the paintings as styles for the stylized test set, or None."""
        study = self.study
        return (
            self.shared.stylizer(study.engine, study.size_of(None)).bank if self.stylized else None
        )

    @property
    def pilots(self) -> list[Run]:
        return list(map(self.pilot, self._run_inputs))

    @property
    def checks(self) -> list[Task[specs.Spec]]:
        """Return the jobs that try a study out: the short trial runs, and any check of the GPU."""
        return [*self.pilots, *filter(None, [self.gpu_check])]

    def pilot(self, cell: Cell) -> Train:
        """Return a short trial run for one dataset, model and training method.

        The run uses the first hyperparameter setting of the grid.
        """
        return self._run(TrainPilot, cell, grid.pilot_spec(self.jobs_of(cell).first_runs[0].spec))

    def provisional(self, cell: Cell) -> Predict | None:
        """Return a job that tests the best run so far of an unfinished hyperparameter search.

        `cell` gives the dataset, model and training method. Only runs that had finished when the
        study was last started are considered, and the result is None if there are none.
        """
        runs = {run.output: run for run in self.jobs_of(cell).tuning}
        finished = [
            runs[name] for name in self.study.provisional.get(str(cell), ()) if name in runs
        ]
        return self.selection(cell, finished) if finished else None

    def partly_trained(self) -> dict[str, tuple[str, ...]]:
        """Return the finished runs of each hyperparameter search that also has unfinished runs.

        Each key is a search's dataset, model and training method, joined by slashes.
        """
        found: dict[str, tuple[str, ...]] = {}
        for jobs in self.cell_jobs:
            finished = [run.output for run in jobs.tuning if run.is_done()]
            if 0 < len(finished) < len(jobs.tuning):
                found[str(jobs.cell)] = (*found.get(str(jobs.cell), ()), *finished)
        return found

    def without_training(self) -> list[CellTask[specs.Spec]]:
        """Return the jobs that test trained models and can run without any further training."""

        def ready(task: Task[specs.Spec]) -> bool:
            return task.is_done() if isinstance(task, Run) else all(map(ready, task.needs))

        known = [task for jobs in self.cell_jobs for task in jobs.tests if ready(task)]
        so_far = (graph.provisional(cell) for graph in self.folds for cell in self.cells)
        return [*known, *filter(None, so_far)]

    def cell_digest(self, cell: Cell) -> str:
        """Return a hash of all that determines the results of one dataset, model and method.

        The hash is known before the hyperparameter search runs.
        """
        config, jobs = self.study.config, self.jobs_of(cell)
        first = jobs.first_runs
        selection = self.selection(cell, first[:1])
        further = filter(None, [jobs.label_curve, self._causes(selection)])
        tests = outputs([selection, *self._follow_ups(selection), *further])
        return digest(outputs(first), config.grid.seeds, config.search.rounds, tests, *jobs.cuts)

    def cell_target(self, jobs: CellJobs, goal: str) -> str:
        """Return the path of a placeholder file that stands for a whole hyperparameter search.

        Asking Snakemake for this file runs all the jobs that the search adds as it goes.
        """
        key = self.in_fold(jobs.fold).cell_digest(jobs.cell)[:16]
        return paths.CELL_TARGET.format(**jobs.cell._asdict(), goal=goal, key=key)

    def fold_with(self, cell: Cell, key: str) -> "Graph":
        """Return the graph whose target for this cell has the wildcard `key`."""
        return next((g for g in self.folds[1:] if g.cell_digest(cell).startswith(key)), self)

    def advance(self, cell: Cell) -> CellJobs:
        """Return the jobs that are known so far for one dataset, model and training method.

        The hyperparameter search chooses later runs from the results of earlier ones, so the list
        ends at the first decision that still waits for a run.
        """
        config = self.study.config
        # Fitting a linear head uses no random numbers, so one run stands for every seed.
        other_seeds = () if config.rows[cell.regime].method.is_head else config.grid.seeds[1:]
        settings = list(grid.settings(config.rows[cell.regime]))
        cuts = halving.cuts(len(settings), config.search, config.rows[cell.regime].train)
        free = widening.free_axes(settings)
        jobs = self._cell_jobs[cell] = CellJobs(cell, free, cuts, self.study.fold)
        jobs.label_curve = self.label_curves.get(cell)
        for cut in cuts:
            jobs.rungs.append(rung := self._rung(jobs, settings, cut))
            if not rung.rung_results:
                return jobs
            settings = [result.setting for result in rung.rung_results if result.goes_on]
        searching = bool(config.search.rounds and jobs.free)
        winner: specs.Setting | None = settings[0]
        if not (searching or cuts or (other_seeds and len(settings) > 1)):
            jobs.rounds.append(Round(self._tuning(jobs, settings), None, None))
            settings = []
        while settings:
            self._add_round(jobs, self._tuning(jobs, settings))
            if not (decision := jobs.rounds[-1].decision):
                return jobs
            winner, settings = decision.winner, [step.setting for step in decision.steps]
        if winner:
            jobs.repeats = [self._runs(cell, [winner], seed)[0] for seed in other_seeds]
        choices = (jobs.tuning, *([run] for run in jobs.repeats))
        jobs.selections = [self.selection(cell, runs) for runs in choices]
        jobs.follow_ups = [task for one in jobs.selections for task in self._follow_ups(one)]
        jobs.causes = self._causes(jobs.selections[0])
        return jobs

    def _any_spec(self, cell: Cell) -> specs.RunSpec:
        any_setting = next(grid.settings(self.study.config.rows[cell.regime]))
        return grid.run_specs(self.study, cell, [any_setting], 0)[0]

    def _backbones(self, cell: Cell) -> list[tuple[specs.FeaturesSpec, Weights]]:
        weights = self.study.backbones_of(cell.model, cell.regime)
        return list(zip(self._any_spec(cell).backbones, weights, strict=True)) if weights else []

    def _inputs_of(self, cell: Cell) -> RunInputs:
        study, shared, spec = self.study, self.shared, self._any_spec(cell)
        pack, targets = self.packs[cell.dataset], shared.targets(cell.dataset, *spec.targets)
        models = backbones_in(cell.model) if spec.pretrained else []
        engine = study.engine_of(cell.regime)
        return RunInputs(
            photos=pack,
            stylized=shared.stylized(cell.dataset, cell.regime) if spec.stylized else None,
            weights=tuple(shared.weights(study.models[name]) for name in models),
            stylizer=shared.stylizer(engine, spec.image_size) if spec.online else None,
            targets=targets,
            features=shared.features(self._backbones(cell), [pack, *targets]),
        )

    def _test_features(
        self, dataset: str, backbones: Iterable[tuple[specs.FeaturesSpec, Weights]], *more: Pack
    ) -> tuple[Embed, ...]:
        packs = dict.fromkeys([self.packs[dataset], *self.extra_packs[dataset], *more])
        return self.shared.features(backbones, list(packs))

    def _label_curve(self, dataset: str) -> LabelCurve | None:
        """Return a dataset's label curve, if it has frozen features and extra test sets.

        It uses the backbones of the adapting row that has most, or else those of all `frozen` rows.
        """
        rows, cells = self.study.config.rows, (c for c in self.cells if c.dataset == dataset)
        found = {cell: own for cell in cells if (own := self._backbones(cell))}
        if self.study.fold > 1 or not (self.study.has_label_curves and self.extra_packs[dataset]):
            return None
        cell = max(found, key=lambda c: (rows[c.regime].method.adapts, len(found[c])))
        backbones = dict(found[cell])
        if not rows[cell.regime].method.adapts:
            size = found[cell][0][0].size
            backbones = {s: w for own in found.values() for s, w in own if s.size == size}
        spec = specs.LabelCurveSpec(
            backbones=tuple(backbones),
            table=self.study.tables[dataset],
            seed=self.study.config.seed,
            version=specs.CURVE_VERSION,
        )
        features, pack = self._test_features(dataset, backbones.items()), self.packs[dataset]
        return self.tasks.add(
            LabelCurve(study=self.study, spec=spec, cell=cell, photos=pack, features=features)
        )

    def _causes(self, selection: Predict) -> FindCauses | None:
        study, cell = self.study, selection.cell
        names = study.shifted_sets(cell.dataset).values()
        if cell.regime != study.examined_row or not names or study.fold > 1:
            return None
        spec = specs.CausesSpec(
            selection=selection.spec.digest,
            table=study.tables[cell.dataset],
            version=specs.CAUSES_VERSION,
        )
        packs = tuple(self.shared.pack(cell.dataset, name) for name in names)
        return self.tasks.add(
            FindCauses(study=study, spec=spec, cell=cell, selection=selection, shifted=packs)
        )

    def _run(self, stage: type[Train], cell: Cell, spec: specs.RunSpec, **rungs: int) -> Train:
        inputs: dict[str, Any] = self._run_inputs[cell]._asdict() | rungs
        return self.tasks.add(stage(study=self.study, spec=spec, cell=cell, **inputs))

    def _runs(
        self, cell: Cell, settings: Iterable[specs.Setting], seed: int, **rungs: int
    ) -> list[Run]:
        if cell.regime in self.study.given:
            spec, pack = grid.given_spec(self.study, cell, seed), self.packs[cell.dataset]
            return [self.tasks.add(ScoreGiven(study=self.study, spec=spec, cell=cell, photos=pack))]
        wanted = grid.run_specs(self.study, cell, settings, seed)
        return [self._run(Train, cell, spec, **rungs) for spec in wanted]

    def _tuning(self, jobs: CellJobs, settings: Iterable[specs.Setting], **until: int) -> list[Run]:
        """Return a training run with the first seed for each hyperparameter setting.

        If the search has paused a run, that run resumes from the epoch at which it paused.
        """
        paused_at = {run.spec.setting: run.until or 0 for run in jobs.at_rungs}
        settings, seed = list(settings), self.study.config.grid.seeds[0]
        # Either all of these settings paused at the same rung, or none has paused.
        since = paused_at.get(settings[0], 0)
        return self._runs(jobs.cell, settings, seed, since=since, **until)

    def _rung(self, jobs: CellJobs, settings: Iterable[specs.Setting], cut: halving.Cut) -> Rung:
        runs = self._tuning(jobs, settings, until=cut.epochs)
        folders = tuple(sorted(run.spec.folder for run in runs))
        spec = specs.RungSpec(runs=folders, **cut._asdict(), version=specs.SEARCH_VERSION)
        job = self.tasks.add(Halve(study=self.study, spec=spec, cell=jobs.cell, runs=tuple(runs)))
        return Rung(runs, job, job.rung_results())

    def _add_round(self, jobs: CellJobs, runs: list[Run]) -> None:
        # The round is added first, because its decision must cover these runs too.
        jobs.rounds.append(Round(runs, None, None))
        # A run that stopped at a rung cannot win, but its setting counts as tried.
        so_far = tuple(jobs.tried)
        spec = specs.DecisionSpec(
            runs=tuple(sorted(run.spec.folder + run.suffix for run in so_far)),
            free=jobs.free,
            round=len(jobs.rounds) - 1,
            is_last=jobs.widenings >= self.study.config.search.rounds,
            version=specs.SEARCH_VERSION,
        )
        job = self.tasks.add(Widen(study=self.study, spec=spec, cell=jobs.cell, runs=so_far))
        jobs.rounds[-1] = Round(runs, job, job.decision())

    def selection(self, cell: Cell, runs: Sequence[Run]) -> Predict:
        """Return the job that picks the best of these runs and predicts on the test images."""
        stylized = self.stylized.get(cell.dataset)
        folders = tuple(sorted(run.spec.folder for run in runs))
        spec = specs.SelectionSpec(
            runs=folders,
            stylized=stylized.spec if stylized else None,
            version=self.study.predict_version,
            with_control=bool(stylized),
            test_sets=self.test_sets[cell.dataset],
        )
        task = Predict(
            study=self.study,
            spec=spec,
            cell=cell,
            runs=tuple(runs),
            photos=self.packs[cell.dataset],
            stylized=stylized,
            extra_tests=self.extra_packs[cell.dataset],
            features=self._head_features.get(cell, ()),
        )
        return self.tasks.add(task)

    def _follow_ups(self, selection: Predict) -> list[FollowUp[specs.Spec]]:
        if self.study.fold > 1:
            return []
        images = self.probe_images_of[selection.cell]
        stages = (stage for stage in STAGES.values() if issubclass(stage, FollowUp))
        return [self.tasks.add(task) for s in stages if (task := s.after(selection, images))]
