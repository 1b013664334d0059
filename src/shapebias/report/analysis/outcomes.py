"""This module collects the training runs and predictions that a study has produced so far.

They are grouped by cell, which is one combination of dataset, model and regime (training method).
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from shapebias.common.digests import Problem, warn_once
from shapebias.common.grouping import group_by
from shapebias.data.sets.table import ImageTable
from shapebias.evaluation.probes.measures import Measure, Measures, by_seed
from shapebias.evaluation.probes.probe import measures_of
from shapebias.evaluation.probes.stimuli import Checks
from shapebias.report.analysis.left_out import Facts, unscored
from shapebias.spec import records
from shapebias.spec.frozen import EXTRA, Study
from shapebias.spec.registry.regimes import BASE, DOMAINS
from shapebias.spec.rows import Row
from shapebias.spec.specs import StylizedSpec
from shapebias.study.cell_jobs import CellJobs
from shapebias.study.graph import Graph
from shapebias.study.grid import Cell
from shapebias.study.stages.evaluate import Predict
from shapebias.study.stages.train import Run
from shapebias.study.storage import damage

FINAL, PROVISIONAL, MISSING = "final", "provisional", "missing"
RANKS = {"top1": 1, "top5": 5}

Predictions = dict[str, dict[int, pd.DataFrame]]  # by test set and seed


def read_predictions(path: Path, with_probabilities: bool = False) -> pd.DataFrame:
    """Read a CSV file of predictions, keeping class names such as `NA` or `007` as text."""
    text = dict.fromkeys(
        ("path", "label", "predicted", "unit", "condition", "texture", "donor", "heat"), str
    )

    def is_wanted(column: str) -> bool:
        return with_probabilities or not column.startswith(records.PROBABILITY)

    return pd.read_csv(path, dtype=text, keep_default_na=False, usecols=is_wanted)


@dataclass(frozen=True)
class Outcome:
    """This holds the results so far for one combination of dataset, model and training method.

    Under cross-validation, `runs` and the predictions are those of all folds. The search, the
    winner and the probes are the first fold's, whose model is the one to take away.
    """

    jobs: CellJobs
    runs: dict[Run, records.Record | None]
    winner: Run | None  # the best of the tuning runs that have finished
    files: dict[int, Path]  # the predictions of the winner and its repeats, by seed
    metric: str
    table: ImageTable | None = None  # the dataset's images, which says which of them are scored
    facts: Facts = field(default_factory=dict)  # the dataset's data sheet
    paired_with: str = ""  # a given model, whose left-out images are dropped here too
    later_folds: tuple["Outcome", ...] = ()

    @property
    def each_fold(self) -> tuple["Outcome", ...]:
        return (self, *self.later_folds)

    def on_images_of(self, other: "Outcome") -> "Outcome":
        """Return these results without the test images that the model `other` is not scored on.

        The two models can then be compared on the same images.
        """
        has_own = self.table and self.table.seen.get(other.cell.regime)
        return replace(self, paired_with=other.cell.regime) if has_own else self

    @property
    def row(self) -> Row:
        return self.jobs.runs[0].study.config.rows[self.cell.regime]

    def left_out(self, test_set: str = BASE) -> int:
        """Return how many images of the test split or of an extra test set are not scored."""
        if not (table := self.table):
            return 0
        seen = len(table.scored(test_set)) - len(table.scored(test_set, self.cell.regime))
        return seen + unscored(table, test_set).total()

    def _scored(self, rows: pd.DataFrame, test_set: str = BASE) -> pd.DataFrame:
        """Keep the predictions that count, and give each the group of its image as `unit`."""
        if not self.table:
            targets = self.jobs.runs[0].study.targets_of(self.cell.dataset).values()
            used = [path for own in targets for path in own.files.get(test_set, ())]
            return rows[~rows.path.isin(used)].reset_index(drop=True)
        scored = self.table.scored(test_set, self.cell.regime, self.paired_with)
        groups = rows.path.map({row.path: row.cluster for row in scored})
        return rows.assign(unit=groups)[groups.notna()].reset_index(drop=True)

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
        is_settled = all(fold.jobs.is_settled for fold in self.each_fold)
        complete = is_settled and self.done == len(self.runs)
        seeds = set.intersection(*({r.spec.seed for r in fold.selected} for fold in self.each_fold))
        if self.files:
            return FINAL if complete and len(self.files) == len(seeds) else PROVISIONAL
        return records.DIVERGED if complete and not seeds else MISSING

    @property
    def is_complete(self) -> bool:
        further = [*self.jobs.probings, *filter(None, [self.jobs.label_curve, self.jobs.causes])]
        probed = all(task.is_done() for task in further)
        return probed and self.state in (FINAL, records.DIVERGED)

    @cached_property
    def predictions(self) -> Predictions:
        """Return the predictions by test set and seed, with the images always in the same order."""
        return self._read(with_probabilities=False)

    def _read(self, with_probabilities: bool) -> Predictions:
        found: Predictions = {}
        folds = [replace(fold, paired_with=self.paired_with) for fold in self.each_fold]
        for seed in self.files:
            parts = (part for fold in folds for part in fold._of_seed(seed, with_probabilities))
            for name, own in group_by(parts, lambda part: part[0]).items():
                tables = [rows for _, rows in own]
                found.setdefault(name, {})[seed] = pd.concat(tables, ignore_index=True)
        return found

    def _of_seed(self, seed: int, with_probabilities: bool) -> Iterator[tuple[str, pd.DataFrame]]:
        """Yield one model's scored predictions on each test set."""
        names = (records.PREDICTIONS, records.CONTROL, records.EXTRA_TESTS)
        for file in filter(Path.exists, map(self.files[seed].with_name, names)):
            for name, rows in read_predictions(file, with_probabilities).groupby("test_set"):
                if len(scored := self._scored(rows, name if name.startswith(EXTRA) else BASE)):
                    yield name, scored.assign(fold=self.jobs.fold) if self.jobs.fold else scored

    def folds_of(self, test_set: str) -> list[int] | None:
        """Return the fold of each scored image, unless one model has scored them all."""
        if not self.later_folds or not self.row.is_fitted:
            return None
        return list(next(iter(self.predictions[test_set].values())).fold)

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
                    if len(
                        rows := self._scored(
                            read_predictions(task.folder.parent / record["files"][probe])
                        )
                    ):
                        checks = record.get("checks", {}).get(probe, {})
                        found.setdefault(probe, ({}, checks))[0][record["seed"]] = rows
        return found

    @cached_property
    def probes(self) -> dict[str, tuple[Measures, Checks]]:
        found = {}
        for probe, (predictions, checks) in self.probe_predictions.items():
            measures = measures_of(probe, predictions, checks).items()
            found[probe] = (
                {k: m._replace(is_one_run=self.row.is_one_run) for k, m in measures},
                checks,
            )
        return found

    def by_test_set(self, study: Study, with_probabilities: bool = False) -> Predictions:
        """Return each seed's predictions on every scored test set, by its name in the tables.

        The columns `p_<class>` are read anew for each call, since a large study's would fill the
        memory. Predictions of release 0.3 and earlier have none.
        """
        found = self._read(with_probabilities) if with_probabilities else self.predictions
        names = {name: name for name in self.domains} | study.extra_columns
        return {
            name: {seed: rows.assign(test_set=name) for seed, rows in found[key].items()}
            for name, key in names.items()
            if key in found
        }

    def accuracy_on(self, study: Study, test_set: str, metric: str | None = None) -> Measure | None:
        """Return the accuracy on a test set, or None if there are no predictions for it.

        `test_set` is the name that the tables use. Extra test sets are always scored by top-1.
        """
        if (key := study.extra_columns.get(test_set, test_set)) not in self.predictions:
            return None
        groups = list(next(iter(self.predictions[key].values())).unit)
        hits, folds = self.hits(key, metric), self.folds_of(key)
        return Measure(hits, groups, len(groups), is_one_run=self.row.is_one_run, folds=folds)

    @property
    def domains(self) -> list[str]:
        """Return which of the in-distribution and stylized test sets have predictions."""
        return [domain for domain in DOMAINS if domain in self.predictions]

    def hits(self, test_set: str, metric: str | None = None) -> pd.DataFrame:
        """Return a table of seeds by images, with 1 for a correct prediction and 0 otherwise."""
        tables, most = self.predictions[test_set].items(), RANKS[metric or self.metric]
        if test_set.startswith(EXTRA):
            return by_seed({seed: rows.predicted == rows.label for seed, rows in tables})
        return by_seed({seed: rows["rank"] <= most for seed, rows in tables})

    @property
    def images(self) -> pd.DataFrame:
        """Return a table of the scored test images, with the label and the group of each."""
        return next(iter(self.predictions[BASE].values()))


def outcomes(
    graph: Graph, tables: Mapping[str, ImageTable | None], facts: Mapping[str, Facts]
) -> list[Outcome]:
    """Return every cell's results so far, from each dataset's table and its data sheet."""
    return [
        _pooled(
            *(_outcome(g, g.jobs_of(c), tables[c.dataset], facts[c.dataset]) for g in graph.folds)
        )
        for c in graph.cells
    ]


def _pooled(first: Outcome, *later: Outcome) -> Outcome:
    """Join a cell's folds. A seed counts only once every fold has its predictions."""
    files = {s: path for s, path in first.files.items() if all(s in fold.files for fold in later)}
    runs = {run: record for fold in (first, *later) for run, record in fold.runs.items()}
    return replace(first, runs=runs, files=files, later_folds=later)


def _outcome(graph: Graph, jobs: CellJobs, table: ImageTable | None, facts: Facts) -> Outcome:
    runs, dataset = {run: run.record() for run in jobs.runs}, jobs.cell.dataset
    ranked = records.ranked({r: runs[r] for r in jobs.tuning}, lambda r: r.spec.name)
    chosen = [run for run in (*ranked[:1], *jobs.repeats) if runs[run]]
    stylized = graph.stylized[dataset].spec if graph.stylized else None
    files = {run.spec.seed: _predictions(run, stylized, graph.test_sets[dataset]) for run in chosen}
    metric = graph.study.config.datasets[dataset].metric
    found = {seed: path for seed, path in files.items() if path}
    if table and not table.scored(BASE, jobs.cell.regime):
        found = {}
    return Outcome(jobs, runs, ranked[0] if ranked else None, found, metric, table, facts)


def _digest_of(stylized: records.Record | None) -> str | None:
    return StylizedSpec(**stylized).digest if stylized else None


def _predictions(
    run: Run, test_set: StylizedSpec | None, others: Sequence[tuple[str, str]]
) -> Path | None:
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
            and record["spec"]["version"] == run.study.predict_version
            and _digest_of(record["spec"]["stylized"]) == (test_set and test_set.digest)
            and record["spec"].get("test_sets", []) == list(map(list, others))
            and record["run"] == run.fingerprint()
        ):
            if not (problem := next(damage.in_outputs(path, record), None)):
                return path.with_name(records.PREDICTIONS)
            warn_once(problem, "`shapebias run` makes it again.")
        elif not record:
            warn_once(Problem(path, "is damaged"), "`shapebias run` makes it again.")
    return None
