"""Training runs, and deciding which to train next."""

import csv
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from shapebias.common.errors import UserError
from shapebias.common.files import write_json
from shapebias.common.hashing import digest
from shapebias.data.splits.stratified import SHARES
from shapebias.spec import paths, records, specs
from shapebias.spec.registry.regimes import KINDS
from shapebias.study.costs import Cost, Estimator
from shapebias.study.search import halving, widening
from shapebias.study.stages.data import FetchWeights, Pack
from shapebias.study.stages.style import StylizerParts
from shapebias.study.storage import damage
from shapebias.study.tasks import CachedTask, CellTask, Machine, S, Task


@dataclass(frozen=True, eq=False, kw_only=True)
class Run(CellTask[specs.RunSpec]):
    """One model of a cell, with its validation result: trained here, or given."""

    job_pattern = f"{paths.CELL}/{{setting}}/seed{{seed}}"
    is_costly = True

    photos: Pack
    until: int | None = None  # the epoch of a rung, at which it pauses
    since: int = 0  # the rung at which it last paused

    @property
    def suffix(self) -> str:
        """Tells the record and the log of a rung from those of the whole run."""
        return f"-epoch{self.until}" if self.until else ""

    @property
    def wildcards(self) -> Mapping[str, object]:
        setting = self.spec.folder.partition("/")[0]
        return self.cell._asdict() | {"setting": setting, "seed": self.spec.seed}

    def is_done(self) -> bool:
        return Path(self.output).exists()

    def align_output(self, done: bool) -> None:
        """A run's record is never removed: an earlier driver's job may just have written it."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Train(Run):
    rule = "train"
    function = "train:train"
    inputs = ("photos", "stylized", "weights", "stylizer")
    machine = Machine.GPU
    threads = 8
    job_pattern = f"{Run.job_pattern}{{until}}"
    output_pattern = f"results/runs/{Run.job_pattern}/run{{until}}.json"

    stylized: CachedTask[specs.StylizedSpec] | None  # if it trains or validates on them
    weights: FetchWeights | None  # unless it trains from scratch
    stylizer: StylizerParts | None  # if it stylizes as it trains

    @property
    def wildcards(self) -> Mapping[str, object]:
        return {**super().wildcards, "until": self.suffix}

    def is_done(self) -> bool:
        return super().is_done() or bool(self.until and (self.folder / records.RUN).exists())

    def record(self) -> records.Record | None:
        """A run that finished without pausing is judged at a rung by its history."""
        record = super().record()
        if record or not (self.until and (run := records.read_record(self.folder / records.RUN))):
            return record
        for problem in damage.in_history(self.folder, run):
            raise UserError(f"{problem}. Restore it, or delete its folder to train again.")
        with (self.folder / records.HISTORY).open(newline="") as file:
            history = [{k: float(v) for k, v in row.items()} for row in csv.DictReader(file)]
        return records.at_rung(self.until, history, run)

    def fingerprint(self) -> str | None:
        return digest(self.record())[:16] if self.until else super().fingerprint()

    def align_output(self, done: bool) -> None:
        if done and self.until and not Path(self.output).exists():
            write_json(Path(self.output), self.record())

    def cost(self, estimator: Estimator) -> Cost:
        spec = self.spec
        per_epoch = SHARES["train"] * self.photos.images.count
        per_epoch *= 1 if spec.equal_updates else len(KINDS[spec.regime].domains)
        epochs = self.study.config.rows[self.cell.regime].train.expected_epochs
        span = (self.since, self.until)
        return estimator.training(self.cell, spec.model.architecture, epochs, per_epoch, span)


class TrainPilot(Train):
    rule = "train_pilot"
    job_pattern = Run.job_pattern
    output_pattern = "results/pilot/{job}/run.json"

    @property
    def wildcards(self) -> Mapping[str, object]:
        return {key: value for key, value in super().wildcards.items() if key != "until"}


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainTogether(Task[specs.TogetherSpec]):
    """Several runs of a dataset in one job. Its output only says that each had its turn."""

    rule = "train_together"
    function = "together:train_together"
    inputs = ("needs_of_runs",)
    machine = Machine.GPU
    like = Train.rule
    threads = Train.threads
    job_pattern = "{key}"
    output_pattern = "results/receipts/{rule}/{job}.json"

    runs: tuple[Train, ...]

    @property
    def wildcards(self) -> Mapping[str, object]:
        return {"key": f"{self.runs[0].cell.dataset}-{self.spec.digest}"}

    @property
    def needs_of_runs(self) -> list[Task[specs.Spec]]:
        return list(dict.fromkeys(need for run in self.runs for need in run.needs))

    @staticmethod
    def list_for(output: str) -> Path:
        """Where the driver tells the job which runs it has."""
        return paths.STATE / "together" / Path(output).name

    def is_done(self) -> bool:
        return Path(self.output).exists()


class ScoreGiven(Run):
    rule = "score_given"
    function = "given:score_given"
    inputs = ("photos",)
    machine = Machine.GPU
    threads = 4
    output_pattern = "results/given/{job}/run.json"

    def cost(self, estimator: Estimator) -> Cost:
        return estimator.predicting(SHARES["val"] * self.photos.images.count)


@dataclass(frozen=True, eq=False, kw_only=True)
class Decide(CellTask[S]):
    """Its two kinds of job share the one rule."""

    rule = "decide"
    inputs = ("runs",)
    machine = Machine.LOGIN
    output_pattern = "results/search/{job}/decision.json"

    runs: tuple[Run, ...]

    def tried(self) -> dict[specs.Setting, records.Record]:
        """Empty until all of its runs have finished."""
        tried = {}
        for run in self.runs:
            if not (record := run.record()):
                return {}
            tried[run.spec.setting] = record
        return tried


class Widen(Decide[specs.DecisionSpec]):
    function = "decide:widen"

    @property
    def wildcards(self) -> Mapping[str, object]:
        return self.cell._asdict() | {"key": f"round{self.spec.round}-{self.spec.digest}"}

    def decision(self) -> widening.Decision | None:
        tried = self.tried()
        paused_at = {run.spec.setting: run.until for run in self.runs if run.until}
        if setting := halving.runner_up(tried, paused_at):
            reason = "all that went on diverged, and it is the best that paused at the latest rung"
            return widening.Decision(None, (widening.Step(setting, reason),), None)
        return widening.decide(tried, self.spec.free, self.spec.is_last) if tried else None


class Halve(Decide[specs.RungSpec]):
    function = "decide:halve"

    @property
    def wildcards(self) -> Mapping[str, object]:
        return self.cell._asdict() | {"key": f"epoch{self.spec.epochs}-{self.spec.digest}"}

    def rung_results(self) -> list[halving.RungResult]:
        return halving.rule(self.tried(), halving.Cut(self.spec.epochs, self.spec.keep))
