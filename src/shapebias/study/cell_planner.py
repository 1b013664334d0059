"""The planner of one cell's jobs: its runs, its search, and the tests of its best models."""

from collections.abc import Iterable, Sequence
from typing import Any

from shapebias.spec import specs
from shapebias.spec.config.rows import backbones_in
from shapebias.study import grid
from shapebias.study.cell_jobs import CellJobs, Round, Rung
from shapebias.study.grid import Cell
from shapebias.study.search import halving, widening
from shapebias.study.shared_tasks import SharedTasks
from shapebias.study.stages import STAGES
from shapebias.study.stages.evaluate import FindCauses, FollowUp, Predict
from shapebias.study.stages.train import Halve, Run, ScoreGiven, Train, TrainPilot, Widen


class CellPlanner:
    def __init__(self, shared: SharedTasks, cell: Cell) -> None:
        self.study = study = shared.study
        self.shared, self.cell, self.row = shared, cell, study.config.rows[cell.regime]
        self.probe_images = shared.probe_images(cell.dataset, study.size_of(cell.regime))
        self.photos = shared.pack(cell.dataset)
        self.test_sets = grid.test_sets(study, cell.dataset)
        spec = grid.first_spec(study, cell, 0)
        weights = study.backbones_of(cell.model, cell.regime)
        self.backbones = dict(zip(spec.backbones, weights, strict=True))
        self.inputs = self._inputs(spec) if isinstance(spec, specs.FittedSpec) else {}
        # A linear head is tested on stored features, without its backbones.
        tested = self.backbones if isinstance(spec, specs.HeadSpec) else {}
        self.features = shared.test_features(cell.dataset, tested, self.inputs.get("targets", ()))

    def _inputs(self, spec: specs.FittedSpec) -> dict[str, Any]:
        """Return the jobs that prepare the images and weights of the cell's runs."""
        study, shared, (dataset, model, row) = self.study, self.shared, self.cell
        targets = shared.targets(dataset, *spec.targets)
        models = backbones_in(model) if spec.pretrained else []
        is_online = self.row.stylizes_online
        return {
            "stylized": shared.stylized(dataset, row) if spec.stylized else None,
            "weights": tuple(shared.weights(study.models[name]) for name in models),
            "stylizer": shared.stylizer(study.engine_of(row), spec.image_size)
            if is_online
            else None,
            "targets": targets,
            "features": shared.features(self.backbones, [self.photos, *targets]),
        }

    def _add(self, stage: Any, spec: specs.Spec, **inputs: Any) -> Any:
        return self.shared.add(stage(study=self.study, spec=spec, cell=self.cell, **inputs))

    def _run(self, spec: specs.ModelSpec, **rungs: int) -> Any:
        stage = Train if self.row.is_fitted else ScoreGiven
        return self._add(stage, spec, photos=self.photos, **self.inputs, **rungs)

    def pilot(self) -> Train:
        spec = grid.pilot_spec(grid.first_spec(self.study, self.cell, self.row.seeds[0]))
        return self._add(TrainPilot, spec, photos=self.photos, **self.inputs)

    def jobs(self) -> CellJobs:
        """Return the jobs that are known so far, up to the first decision that waits for a run."""
        study, cell = self.study, self.cell
        jobs = CellJobs(cell, study.fold)
        if not self.row.has_loop:
            first, *jobs.repeats = (
                self._run(grid.first_spec(study, cell, s)) for s in self.row.seeds
            )
            jobs.rounds.append(Round([first]))
        elif not self._search(jobs):
            return jobs
        choices = (jobs.tuning, *([run] for run in jobs.repeats))
        jobs.selections = [self.selection(runs) for runs in choices]
        jobs.follow_ups = [task for one in jobs.selections for task in self.follow_ups(one)]
        jobs.causes = self.causes(jobs.selections[0])
        return jobs

    def _search(self, jobs: CellJobs) -> bool:
        """Add the search's runs and decisions to `jobs`, and return whether it has ended."""
        search, other_seeds = self.study.config.search, self.row.seeds[1:]
        settings = list(grid.settings(self.row))
        jobs.free = widening.free_axes(settings)
        jobs.cuts = halving.cuts(len(settings), search, self.row.train)
        for cut in jobs.cuts:
            runs = self._tuning(jobs, settings, until=cut.epochs)
            spec = specs.RungSpec(
                runs=_folders(runs), **cut._asdict(), version=specs.SEARCH_VERSION
            )
            halve = self._add(Halve, spec, runs=tuple(runs))
            results = halve.rung_results()
            jobs.rungs.append(Rung(runs, halve, results))
            if not results:
                return False
            settings = [result.setting for result in results if result.goes_on]
        winner: specs.Setting | None = settings[0]
        if not ((search.rounds and jobs.free) or jobs.cuts or (other_seeds and len(settings) > 1)):
            jobs.rounds.append(Round(self._tuning(jobs, settings)))
            settings = []
        while settings:
            if not (decision := self._add_round(jobs, self._tuning(jobs, settings))):
                return False
            winner, settings = decision.winner, [step.setting for step in decision.steps]
        if winner:
            repeats = (grid.run_specs(self.study, self.cell, [winner], s)[0] for s in other_seeds)
            jobs.repeats = list(map(self._run, repeats))
        return True

    def _tuning(self, jobs: CellJobs, settings: list[specs.Setting], **until: int) -> list[Train]:
        """Return a run with the first seed for each setting. A paused run resumes."""
        paused_at = {run.setting: run.until or 0 for run in jobs.at_rungs}
        # Either all of these settings paused at the same rung, or none has paused.
        since = paused_at.get(settings[0], 0)
        wanted = grid.run_specs(self.study, self.cell, settings, self.row.seeds[0])
        return [self._run(spec, since=since, **until) for spec in wanted]

    def _add_round(self, jobs: CellJobs, runs: list[Train]) -> widening.Decision | None:
        # The round is added first, because its decision must cover these runs too.
        jobs.rounds.append(Round(runs))
        # A run that stopped at a rung cannot win, but its setting counts as tried.
        so_far = tuple(jobs.tried)
        spec = specs.DecisionSpec(
            runs=tuple(sorted(run.spec.folder + run.suffix for run in so_far)),
            free=jobs.free,
            round=len(jobs.rounds) - 1,
            is_last=jobs.widenings >= self.study.config.search.rounds,
            version=specs.SEARCH_VERSION,
        )
        widen = self._add(Widen, spec, runs=so_far)
        jobs.rounds[-1] = Round(runs, widen, widen.decision())
        return jobs.rounds[-1].decision

    def selection(self, runs: Sequence[Run]) -> Predict:
        """Return the job that picks the best of these runs and predicts on the test images."""
        dataset = self.cell.dataset
        stylized = self.shared.stylized(dataset) if self.study.has_paintings else None
        spec = specs.SelectionSpec(
            runs=_folders(runs),
            stylized=stylized.spec if stylized else None,
            version=self.study.predict_version,
            with_control=bool(stylized),
            test_sets=self.test_sets,
        )
        return self._add(
            Predict,
            spec,
            runs=tuple(runs),
            photos=self.photos,
            stylized=stylized,
            extra_tests=self.shared.extra_packs(dataset),
            targets=self.inputs.get("targets", ()),
            features=self.features,
        )

    def follow_ups(self, selection: Predict) -> list[FollowUp[specs.Spec]]:
        if self.study.fold > 1:
            return []
        stages = (stage for stage in STAGES.values() if issubclass(stage, FollowUp))
        tasks = (stage.after(selection, self.probe_images) for stage in stages)
        return [self.shared.add(task) for task in tasks if task]

    def causes(self, selection: Predict) -> FindCauses | None:
        study, dataset = self.study, self.cell.dataset
        names = study.shifted_sets(dataset).values()
        if self.cell.regime != study.examined_row or not names or study.fold > 1:
            return None
        spec = specs.CausesSpec(
            selection=selection.spec.digest,
            table=study.tables[dataset],
            version=specs.CAUSES_VERSION,
        )
        packs = tuple(self.shared.pack(dataset, name) for name in names)
        return self._add(FindCauses, spec, selection=selection, shifted=packs)


def _folders(runs: Iterable[Run]) -> tuple[str, ...]:
    return tuple(sorted(run.spec.folder for run in runs))
