"""The runs and predictions that each cell has produced so far."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from shapebias.common.digests import Problem, warn_once
from shapebias.data.sets.table import ImageTable
from shapebias.evaluation.causes.evidence import SHORTCUT, Explanation, explain, findings_in
from shapebias.evaluation.probes.cues.verdict import verdict_of
from shapebias.evaluation.probes.measures import Measure, Measures, by_seed
from shapebias.evaluation.probes.probe import measures_of
from shapebias.evaluation.probes.stimuli import Checks
from shapebias.report.analysis.left_out import unscored
from shapebias.spec import records
from shapebias.spec.calibration import Calibration
from shapebias.spec.frozen import EXTRA, Study
from shapebias.spec.records import Record
from shapebias.spec.registry.probes import CUES
from shapebias.spec.registry.regimes import BASE
from shapebias.spec.rows import Row
from shapebias.spec.specs import ModelSpec, StylizedSpec
from shapebias.study.cell_jobs import CellJobs
from shapebias.study.graph import Graph
from shapebias.study.grid import Cell
from shapebias.study.stages.evaluate import Predict
from shapebias.study.stages.train import Run
from shapebias.study.storage import damage

FINAL, PROVISIONAL, MISSING = "final", "provisional", "missing"
RANKS = {"top1": 1, "top5": 5}
CELL = list(Cell._fields)
TEXT_COLUMNS = ("path", "label", "predicted", "unit", "condition", "texture", "donor", "heat")

BySeed = dict[int, pd.DataFrame]


def read_predictions(path: Path, with_probabilities: bool = False) -> pd.DataFrame:
    """Read a CSV file of predictions, keeping class names such as `NA` or `007` as text."""
    return pd.read_csv(
        path,
        dtype=dict.fromkeys(TEXT_COLUMNS, str),
        keep_default_na=False,
        usecols=lambda name: with_probabilities or not name.startswith(records.PROBABILITY),
    )


class Examined(NamedTuple):
    explanation: Explanation
    pictures: dict[str, bytes]


@dataclass(frozen=True)
class Outcome:
    """One cell's results. Test sets have the names that the tables give them.

    Under cross-validation, `runs` and the predictions are those of all folds. The search, the
    winner and the probes are the first fold's, whose model is the one to take away.
    """

    study: Study
    cell: Cell
    jobs: CellJobs
    runs: dict[Run, Record | None]
    winner: Run | None  # the best of the tuning runs that have finished
    files: dict[int, Path]  # the predictions of the winner and its repeats, by seed
    table: ImageTable | None  # the dataset's images, which says which of them are scored
    paired_with: str = ""  # a given model, whose left-out images are dropped here too
    later_folds: tuple["Outcome", ...] = ()

    @property
    def each_fold(self) -> tuple["Outcome", ...]:
        return (self, *self.later_folds)

    @property
    def spec(self) -> ModelSpec:
        """The first run's spec. The others differ only in hyperparameters and seed."""
        return self.jobs.runs[0].spec

    @property
    def metric(self) -> str:
        return self.study.config.datasets[self.cell.dataset].metric

    @property
    def records(self) -> list[Record]:
        return [record for record in self.runs.values() if record]

    @property
    def best_record(self) -> Record:
        """The winner's record, which is empty if there is no winner."""
        return (self.winner and self.runs[self.winner]) or {}

    @property
    def row(self) -> Row:
        return self.study.config.rows[self.cell.regime]

    @property
    def selected(self) -> list[Run]:
        """The winner and its repeats, as far as they finished with a trained model."""
        chosen = [*filter(None, [self.winner]), *self.jobs.repeats]
        return [run for run in chosen if (self.runs[run] or {}).get("state") == records.FINISHED]

    @cached_property
    def history_problem(self) -> Problem | None:
        """What is wrong with the file of the winner's learning curve."""
        problems = damage.in_history(self.winner.folder, self.best_record) if self.winner else ()
        return next(iter(problems), None)

    @cached_property
    def state(self) -> str:
        """Final, provisional, missing or diverged."""
        complete = all(fold.jobs.is_settled for fold in self.each_fold) and all(self.runs.values())
        seeds = set.intersection(*({r.spec.seed for r in fold.selected} for fold in self.each_fold))
        if self.files:
            return FINAL if complete and len(self.files) == len(seeds) else PROVISIONAL
        return records.DIVERGED if complete and not seeds else MISSING

    @cached_property
    def is_complete(self) -> bool:
        further = [*self.jobs.probings, *filter(None, [self.jobs.label_curve, self.jobs.causes])]
        return self.state in (FINAL, records.DIVERGED) and all(task.is_done() for task in further)

    def calibration(self, seed: int) -> Calibration | None:
        """Return None for a given model, and for predictions of release 0.3 and earlier."""
        selection = records.read_record(self.files[seed].with_name(records.SELECTION))
        return Calibration.within(selection or {})

    def on_images_of(self, other: "Outcome") -> "Outcome":
        """Drop the test images on which `other` is not scored, so that the two can be compared."""
        has_own = self.table and self.table.seen.get(other.cell.regime)
        return replace(self, paired_with=other.cell.regime) if has_own else self

    def left_out(self, test_set: str) -> int:
        if not self.table:
            return 0
        name = self.study.extra_columns.get(test_set, BASE)
        seen = len(self.table.scored(name)) - len(self.table.scored(name, self.cell.regime))
        return seen + unscored(self.table, name).total()

    def _scored(self, rows: pd.DataFrame, image_set: str = BASE) -> pd.DataFrame:
        """Keep the predictions that count, and give each the group of its image as `unit`."""
        if not self.table:
            targets = self.study.targets_of(self.cell.dataset).values()
            used = [path for own in targets for path in own.files.get(image_set, ())]
            return rows[~rows.path.isin(used)].reset_index(drop=True)
        scored = self.table.scored(image_set, self.cell.regime, self.paired_with)
        groups = rows.path.map({row.path: row.cluster for row in scored})
        return rows.assign(unit=groups)[groups.notna()].reset_index(drop=True)

    @cached_property
    def predictions(self) -> dict[str, BySeed]:
        """The scored predictions by test set, crops included. All seeds have one order."""
        return self._read(with_probabilities=False)

    def _read(self, with_probabilities: bool) -> dict[str, BySeed]:
        found: dict[str, BySeed] = {}
        folds = [replace(fold, paired_with=self.paired_with) for fold in self.each_fold]
        for seed in self.files:
            parts = [rows for fold in folds for rows in fold._of_seed(seed, with_probabilities)]
            for name in dict.fromkeys(name for name, _ in parts):
                own = [rows for other, rows in parts if other == name]
                found.setdefault(name, {})[seed] = pd.concat(own, ignore_index=True)
        return found

    def _of_seed(self, seed: int, with_probabilities: bool) -> Iterator[tuple[str, pd.DataFrame]]:
        names = {stored: name for name, stored in self.study.extra_columns.items()}
        files = (records.PREDICTIONS, records.CONTROL, records.EXTRA_TESTS)
        for file in filter(Path.exists, map(self.files[seed].with_name, files)):
            for stored, rows in read_predictions(file, with_probabilities).groupby("test_set"):
                name = names.get(stored, stored)
                scored = self._scored(rows, stored if stored.startswith(EXTRA) else BASE)
                if self.jobs.fold:
                    scored = scored.assign(fold=self.jobs.fold)
                if len(scored):
                    yield name, scored.assign(test_set=name)

    def by_test_set(self, with_probabilities: bool = False) -> dict[str, BySeed]:
        """Return the predictions on the study's test sets.

        The columns `p_<class>` are read anew for each call, since a large study's would fill the
        memory. Predictions of release 0.3 and earlier have none.
        """
        found = self._read(with_probabilities) if with_probabilities else self.predictions
        return {name: found[name] for name in self.study.test_sets if name in found}

    def first_seed(self, test_set: str) -> pd.DataFrame:
        return next(iter(self.predictions[test_set].values()))

    def folds_of(self, test_set: str) -> list[int] | None:
        """Return the fold of each scored image, unless one model has scored them all."""
        if not self.later_folds or not self.row.is_fitted:
            return None
        return list(self.first_seed(test_set).fold)

    def accuracy_on(self, test_set: str, metric: str | None = None) -> Measure | None:
        """Return the hits of each seed. Extra test sets are always scored by top-1."""
        if test_set not in self.predictions:
            return None
        tables, most = self.predictions[test_set].items(), RANKS[metric or self.metric]
        if test_set in self.study.extra_columns:
            hits = by_seed({seed: rows.predicted == rows.label for seed, rows in tables})
        else:
            hits = by_seed({seed: rows["rank"] <= most for seed, rows in tables})
        groups, folds = list(self.first_seed(test_set).unit), self.folds_of(test_set)
        return Measure(hits, groups, len(groups), is_one_run=self.row.is_one_run, folds=folds)

    @cached_property
    def probe_predictions(self) -> dict[str, tuple[BySeed, Checks]]:
        """Each probe's finished seeds, and its checks that the edited images are recognisable."""
        found: dict[str, tuple[BySeed, Checks]] = {}
        for task in self.jobs.probings:
            if task.is_done() and (record := task.record()):
                for probe in (name for name, _ in task.spec.probes if name in record["files"]):
                    file = task.folder.parent / record["files"][probe]
                    rows = self._scored(read_predictions(file))
                    if len(rows):
                        checks = record.get("checks", {}).get(probe, {})
                        found.setdefault(probe, ({}, checks))[0][record["seed"]] = rows
        return found

    @cached_property
    def probes(self) -> dict[str, Measures]:
        found = {}
        for probe, (predictions, checks) in self.probe_predictions.items():
            measures = measures_of(probe, predictions, checks).items()
            found[probe] = {key: m._replace(is_one_run=self.row.is_one_run) for key, m in measures}
        return found

    def examined(self, shortcuts: Sequence[str]) -> dict[str, Examined]:
        """Explain each shifted set by the experiment on causes, any shortcuts and probe `cues`."""
        task = self.jobs.causes
        record = task.record() if task and task.is_done() else None
        if not (task and record and record["sets"]):
            return {}
        findings = {SHORTCUT: " ".join(shortcuts)} if shortcuts else {}
        if CUES in self.probes:
            findings |= findings_in(verdict_of(self.probes[CUES]))
        rows, found = read_predictions(task.folder / records.PREDICTIONS), {}
        for title, name in self.study.shifted_sets(self.cell.dataset).items():
            if own := record["sets"].get(name):
                explanation = explain(own["differences"], rows[rows.test_set == name])
                pictures = {k: (task.folder / f).read_bytes() for k, f in own["pictures"].items()}
                found[title] = Examined(explanation.with_findings(findings), pictures)
        return found


def outcomes(graph: Graph, tables: Mapping[str, ImageTable | None]) -> list[Outcome]:
    """Return every cell's results. A seed counts only once every fold has its predictions."""
    found = []
    for cell in graph.cells:
        first, *later = (_outcome(fold, cell, tables[cell.dataset]) for fold in graph.folds)
        files = {s: path for s, path in first.files.items() if all(s in f.files for f in later)}
        runs = {run: record for fold in (first, *later) for run, record in fold.runs.items()}
        found.append(replace(first, runs=runs, files=files, later_folds=tuple(later)))
    return found


def _outcome(graph: Graph, cell: Cell, table: ImageTable | None) -> Outcome:
    jobs = graph.jobs_of(cell)
    runs = {run: run.record() for run in jobs.runs}
    ranked = records.ranked({r: runs[r] for r in jobs.tuning}, lambda r: r.spec.name)
    files = {}
    if not table or table.scored(BASE, cell.regime):
        for run in (*ranked[:1], *jobs.repeats):
            if runs[run] and (path := _predictions(graph, run, cell.dataset)):
                files[run.spec.seed] = path
    return Outcome(graph.study, cell, jobs, runs, ranked[0] if ranked else None, files, table)


def _predictions(graph: Graph, run: Run, dataset: str) -> Path | None:
    """Return the path of a run's test predictions, if any are intact and up to date.

    Those of an earlier selection count too, if it chose this run and used the same test sets.
    """
    stylized = graph.stylized[dataset].spec.digest if graph.stylized else None
    selections = sorted(Path().glob(Predict.output_path().format(**run.wildcards, key="*")))
    for path in sorted(selections, key=lambda path: not path.with_name(records.CONTROL).exists()):
        if not (record := damage.read_if_intact(path)):
            warn_once(Problem(path, "is damaged"), "`shapebias run` makes it again.")
            continue
        spec = record["spec"]
        if (
            record["winner"] == run.spec.folder
            and spec["version"] == run.study.predict_version
            and (StylizedSpec(**spec["stylized"]).digest if spec["stylized"] else None) == stylized
            and spec.get("test_sets", []) == list(map(list, graph.test_sets[dataset]))
            and record["run"] == run.fingerprint()
        ):
            problem = next(damage.in_outputs(path, record), None)
            if not problem:
                return path.with_name(records.PREDICTIONS)
            warn_once(problem, "`shapebias run` makes it again.")
    return None
