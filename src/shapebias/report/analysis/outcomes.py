"""This module collects the training runs and predictions that a study has produced so far.

They are grouped by cell, which is one combination of dataset, model and regime (training method).
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from shapebias.common.digests import Problem, warn_once
from shapebias.evaluation.probes.measures import Measure, Measures, by_seed
from shapebias.evaluation.probes.probe import measures_of
from shapebias.evaluation.probes.stimuli import Checks
from shapebias.report.analysis.left_out import Facts, left_out_of
from shapebias.spec import records
from shapebias.spec.frozen import Study
from shapebias.spec.registry.regimes import BASE, DOMAINS, FROZEN
from shapebias.spec.specs import PREDICT_VERSION, StylizedSpec
from shapebias.study.cell_jobs import CellJobs
from shapebias.study.graph import Graph
from shapebias.study.grid import Cell
from shapebias.study.stages.evaluate import Predict
from shapebias.study.stages.train import Run
from shapebias.study.storage import damage

FINAL, PROVISIONAL, MISSING = "final", "provisional", "missing"
RANKS = {"top1": 1, "top5": 5}


def read_predictions(path: Path) -> pd.DataFrame:
    """Read a CSV file of predictions, keeping class names such as `NA` or `007` as text."""
    text = dict.fromkeys(
        ("path", "label", "predicted", "unit", "condition", "texture", "donor", "heat"), str
    )
    return pd.read_csv(path, dtype=text, keep_default_na=False)


@dataclass(frozen=True)
class Outcome:
    """This holds the results so far for one combination of dataset, model and training method."""

    jobs: CellJobs
    runs: dict[Run, records.Record | None]
    winner: Run | None  # the best of the tuning runs that have finished
    files: dict[int, Path]  # the predictions of the winner and its repeats, by seed
    metric: str
    facts: Facts = field(default_factory=dict)  # the dataset's data sheet, with left-out images
    paired_with: str | None = None  # a given model, whose left-out images are dropped here too
    # If one run stands for every seed, as a linear head does, these are the study's seeds.
    alike_seeds: tuple[int, ...] = ()

    def on_images_of(self, other: "Outcome") -> "Outcome":
        """Return these results without the test images that the model `other` is not scored on.

        The two models can then be compared on the same images.
        """
        has_own = any(self.facts.get("left_out_for", {}).get(other.cell.regime, {}).values())
        return replace(self, paired_with=other.cell.regime) if has_own else self

    def left_out(self, test_set: str = BASE) -> set[str]:
        """Return the paths of the images that are left out of this model's score on a test set.

        `test_set` is `base` for the test split, or else the name under which an extra test set's
        predictions are stored.
        """
        # The target images are known from the study itself, even if the data sheet cannot be made.
        targets = self.jobs.runs[0].study.targets_of(self.cell.dataset).values()
        parts = (part for target in targets for part in target.parts)
        used = {
            path for part in parts if f"extra_{part.test_set}" == test_set for path in part.files
        }
        return used | left_out_of(self.facts, test_set, {self.cell.regime, self.paired_with or ""})

    def read(self, path: Path, probe: str = "") -> pd.DataFrame:
        """Read a file of predictions, and drop the images that are left out of the scores.

        Each of the user's extra test sets has its own list of such images. Edited test images are
        made from the test split, and so use the test split's list.
        """
        test_set, rows = probe if probe.startswith("extra_") else BASE, read_predictions(path)
        if groups := self.facts.get("groups", {}).get(test_set):
            rows["unit"] = rows.path.map(groups).fillna(rows.unit)
        return rows[~rows.path.isin(self.left_out(test_set))].reset_index(drop=True)

    @property
    def cell(self) -> Cell:
        return self.jobs.cell

    @property
    def done(self) -> int:
        return sum(record is not None for record in self.runs.values())

    @property
    def selected(self) -> list[Run]:
        """Return the best run of the hyperparameter search, and its repeats with other seeds.

        Only the runs that finished with a trained model are included.
        """
        chosen = [*filter(None, [self.winner]), *self.jobs.repeats]
        return [
            r for r in chosen if (record := self.runs[r]) and record["state"] == records.FINISHED
        ]

    @cached_property
    def history_problem(self) -> Problem | None:
        """Return what is wrong with the best run's learning-curve file, or None if nothing is."""
        record = self.winner and self.runs[self.winner]
        problems = damage.in_history(self.winner.folder, record) if self.winner and record else ()
        return next(iter(problems), None)

    @property
    def state(self) -> str:
        """Return the state of the test results: final, provisional, missing or diverged."""
        complete = self.jobs.is_settled and self.done == len(self.runs)
        if self.files:
            is_tested = len(set(self.files.values())) == len(self.selected)
            return FINAL if complete and is_tested else PROVISIONAL
        return records.DIVERGED if complete and not self.selected else MISSING

    @property
    def is_complete(self) -> bool:
        probed = all(task.is_done() for task in self.jobs.probings)
        return probed and self.state in (FINAL, records.DIVERGED)

    @cached_property
    def predictions(self) -> dict[str, dict[int, pd.DataFrame]]:
        """Return the predictions by test set and seed, with the images always in the same order."""
        found: dict[str, dict[int, pd.DataFrame]] = {}
        for seed, path in self.files.items():
            files = (path, path.with_name(records.CONTROL))
            predictions = pd.concat(self.read(file) for file in files if file.exists())
            for test_set, rows in predictions.groupby("test_set"):
                found.setdefault(test_set, {})[seed] = rows.reset_index(drop=True)
        return found

    @cached_property
    def probe_predictions(self) -> dict[str, tuple[dict[int, pd.DataFrame], Checks]]:
        """Return the predictions of each probe (a test on edited images), by training seed.

        Each probe also comes with its checks of whether the edited images are recognisable. Only
        the seeds whose probe jobs have finished are included.
        """
        found: dict[str, tuple[dict[int, pd.DataFrame], Checks]] = {}
        for task in self.jobs.probings:
            if task.is_done() and (record := task.record()):
                for probe in (name for name, _ in task.spec.probes if name in record["files"]):
                    if len(rows := self.read(task.folder.parent / record["files"][probe], probe)):
                        checks = record.get("checks", {}).get(probe, {})
                        tables = dict.fromkeys(self.alike_seeds or [record["seed"]], rows)
                        found.setdefault(probe, ({}, checks))[0].update(tables)
        return found

    @cached_property
    def probes(self) -> dict[str, tuple[Measures, Checks]]:
        return {
            probe: (measures_of(probe, predictions, checks), checks)
            for probe, (predictions, checks) in self.probe_predictions.items()
        }

    def by_test_set(self, study: Study) -> dict[str, dict[int, pd.DataFrame]]:
        """Return each seed's predictions on every scored test set, including the extra ones."""
        found = {name: self.predictions[name] for name in self.domains}
        for name, probe in study.extra_columns.items():
            if self.extra_test(probe):
                tables = self.probe_predictions[probe][0].items()
                found[name] = {seed: rows.assign(test_set=name) for seed, rows in tables}
        return found

    def accuracy_on(self, study: Study, test_set: str, metric: str | None = None) -> Measure | None:
        """Return the accuracy on a test set, or None if there are no predictions for it yet.

        `test_set` is the name that the tables use. Extra test sets are always scored by top-1.
        """
        if test_set in study.extra_columns:
            return self.extra_test(study.extra_columns[test_set])
        if not self.files:
            return None
        return Measure(self.hits(test_set, metric), list(self.images.unit), len(self.images))

    def extra_test(self, probe: str) -> Measure | None:
        """Return the top-1 accuracy on an extra test set.

        Return None until that set has been scored with the same seeds as the main test sets.
        """
        if probe not in self.probes:
            return None
        (measure,) = self.probes[probe][0].values()
        return measure if set(measure.values.index) == set(self.files) else None

    @property
    def domains(self) -> list[str]:
        """Return which of the in-distribution and stylized test sets have predictions."""
        return [domain for domain in DOMAINS if domain in self.predictions]

    def hits(self, test_set: str, metric: str | None = None) -> pd.DataFrame:
        """Return a table of seeds by images, with 1 for a correct prediction and 0 otherwise."""
        most = RANKS[metric or self.metric]
        return by_seed(
            {seed: rows["rank"] <= most for seed, rows in self.predictions[test_set].items()}
        )

    @property
    def images(self) -> pd.DataFrame:
        """Return a table of the scored test images, with the label and the group of each."""
        return next(iter(next(iter(self.predictions.values())).values()))


def outcomes(graph: Graph, facts: Mapping[str, Facts]) -> list[Outcome]:
    """Return the results so far for every combination of dataset, model and training method.

    `facts` maps each dataset's name to the contents of its `datasheet.json`.
    """
    return [_outcome(graph, jobs, facts[jobs.cell.dataset]) for jobs in graph.cell_jobs]


def _outcome(graph: Graph, jobs: CellJobs, facts: Facts) -> Outcome:
    runs, dataset = {run: run.record() for run in jobs.runs}, jobs.cell.dataset
    ranked = records.ranked({r: runs[r] for r in jobs.tuning}, lambda r: r.spec.setting.label)
    chosen = [run for run in (*ranked[:1], *jobs.repeats) if runs[run]]
    stylized = graph.stylized[dataset].spec if graph.stylized else None
    files = {run.spec.seed: _predictions(run, stylized) for run in chosen}
    metric = graph.study.config.datasets[dataset].metric
    found = {seed: path for seed, path in files.items() if path}
    if facts and len(left_out_of(facts, BASE, [jobs.cell.regime])) == facts["test_images"][BASE]:
        found = {}
    alike = graph.study.config.grid.seeds if jobs.runs[0].spec.regime == FROZEN else ()
    found |= {seed: path for path in found.values() for seed in alike}
    winner = ranked[0] if ranked else None
    return Outcome(jobs, runs, winner, found, metric, facts, alike_seeds=alike)


def _digest_of(stylized: records.Record | None) -> str | None:
    return StylizedSpec(**stylized).digest if stylized else None


def _predictions(run: Run, test_set: StylizedSpec | None) -> Path | None:
    """Return the path of a run's test predictions, or None if none are intact and up to date.

    Predictions are made each time that the hyperparameter search selects a best run. Those from an
    earlier selection are accepted too, if it chose this run and used the same test sets.
    """
    selections = sorted(Path().glob(Predict.output_path().format(**run.wildcards, key="*")))
    for path in sorted(selections, key=lambda path: not path.with_name(records.CONTROL).exists()):
        record = damage.read_if_intact(path)
        if (
            record
            and record["winner"] == run.spec.folder
            and record["spec"]["version"] == PREDICT_VERSION
            and _digest_of(record["spec"]["stylized"]) == (test_set and test_set.digest)
            and record["run"] == run.fingerprint()
        ):
            if not (problem := next(damage.in_outputs(path, record), None)):
                return path.with_name(records.PREDICTIONS)
            warn_once(problem, "`shapebias run` makes it again.")
        elif not record:
            warn_once(Problem(path, "is damaged"), "`shapebias run` makes it again.")
    return None
