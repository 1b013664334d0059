"""What each cell has produced so far."""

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
from shapebias.spec.registry.regimes import BASE, DOMAINS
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
    text = dict.fromkeys(
        ("path", "label", "predicted", "unit", "condition", "texture", "donor"), str
    )
    return pd.read_csv(path, dtype=text, keep_default_na=False)


@dataclass(frozen=True)
class Outcome:
    jobs: CellJobs
    runs: dict[Run, records.Record | None]
    winner: Run | None  # among the tuning runs that have finished
    files: dict[int, Path]  # the winner's predictions, by seed
    metric: str
    facts: Facts = field(default_factory=dict)  # of its dataset, which say what is left out
    paired_with: str | None = None  # a given row, whose unseen images alone count

    def on_images_of(self, other: "Outcome") -> "Outcome":
        """Return these results on the images that also score `other`, to pair with it."""
        has_own = any(self.facts.get("left_out_for", {}).get(other.cell.regime, {}).values())
        return replace(self, paired_with=other.cell.regime) if has_own else self

    def left_out(self, test_set: str = BASE) -> set[str]:
        """Return the paths that do not count, in the test split or in an extra set's probe."""
        return left_out_of(self.facts, test_set, {self.cell.regime, self.paired_with or ""})

    def read(self, path: Path, probe: str = "") -> pd.DataFrame:
        """Return the stored predictions that count. Other probes are made from the test split."""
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
        """The winner and its repeats, as far as they have a model."""
        chosen = [*filter(None, [self.winner]), *self.jobs.repeats]
        return [
            r for r in chosen if (record := self.runs[r]) and record["state"] == records.FINISHED
        ]

    @cached_property
    def history_problem(self) -> Problem | None:
        record = self.winner and self.runs[self.winner]
        return (
            next(damage.in_history(self.winner.folder, record), None)
            if self.winner and record
            else None
        )

    @property
    def state(self) -> str:
        complete = self.jobs.is_settled and self.done == len(self.runs)
        if self.files:
            return FINAL if complete and len(self.files) == len(self.selected) else PROVISIONAL
        return records.DIVERGED if complete and not self.selected else MISSING

    @property
    def is_complete(self) -> bool:
        probed = all(task.is_done() for task in self.jobs.probings)
        return probed and self.state in (FINAL, records.DIVERGED)

    @cached_property
    def answers(self) -> dict[str, dict[int, pd.DataFrame]]:
        """By test set and seed, always in one order of images."""
        found: dict[str, dict[int, pd.DataFrame]] = {}
        for seed, path in self.files.items():
            files = (path, path.with_name(records.CONTROL))
            answers = pd.concat(self.read(file) for file in files if file.exists())
            for test_set, rows in answers.groupby("test_set"):
                found.setdefault(test_set, {})[seed] = rows.reset_index(drop=True)
        return found

    @cached_property
    def probe_predictions(self) -> dict[str, tuple[dict[int, pd.DataFrame], Checks]]:
        """By probe and seed, over the seeds whose probes have finished."""
        found: dict[str, tuple[dict[int, pd.DataFrame], Checks]] = {}
        for task in self.jobs.probings:
            if task.is_done() and (record := task.record()):
                for probe in (name for name, _ in task.spec.probes if name in record["files"]):
                    if len(rows := self.read(task.folder.parent / record["files"][probe], probe)):
                        checks = record.get("checks", {}).get(probe, {})
                        found.setdefault(probe, ({}, checks))[0][record["seed"]] = rows
        return found

    @cached_property
    def probes(self) -> dict[str, tuple[Measures, Checks]]:
        return {
            probe: (measures_of(probe, answers, checks), checks)
            for probe, (answers, checks) in self.probe_predictions.items()
        }

    def accuracy_on(self, study: Study, test_set: str, metric: str | None = None) -> Measure | None:
        """By the name of a test set in the tables. Extra ones are always in top-1."""
        if test_set in study.extra_columns:
            return self.extra_test(study.extra_columns[test_set])
        if not self.files:
            return None
        return Measure(self.hits(test_set, metric), list(self.images.unit), len(self.images))

    def extra_test(self, probe: str) -> Measure | None:
        """Its top-1, once it covers the same seeds as the predictions do."""
        if probe not in self.probes:
            return None
        (measure,) = self.probes[probe][0].values()
        return measure if set(measure.values.index) == set(self.files) else None

    @property
    def domains(self) -> list[str]:
        """The two main test sets, once there are predictions."""
        return [domain for domain in DOMAINS if domain in self.answers]

    def hits(self, test_set: str, metric: str | None = None) -> pd.DataFrame:
        """Seeds by images."""
        most = RANKS[metric or self.metric]
        return by_seed(
            {seed: rows["rank"] <= most for seed, rows in self.answers[test_set].items()}
        )

    @property
    def images(self) -> pd.DataFrame:
        return next(iter(next(iter(self.answers.values())).values()))


def outcomes(graph: Graph, facts: Mapping[str, Facts]) -> list[Outcome]:
    """`facts` holds those of each dataset's data sheet."""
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
    return Outcome(jobs, runs, ranked[0] if ranked else None, found, metric, facts)


def _digest_of(stylized: records.Record | None) -> str | None:
    return StylizedSpec(**stylized).digest if stylized else None


def _predictions(run: Run, test_set: StylizedSpec | None) -> Path | None:
    """Any selection in the cell serves, if it chose this run for the same test sets."""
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
