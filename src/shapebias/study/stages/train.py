"""The stages that train runs, and that decide which to train next."""

import csv
from collections.abc import Mapping
from pathlib import Path

from shapebias.common.errors import UserError
from shapebias.common.files import write_json
from shapebias.common.hashing import digest
from shapebias.spec import paths, records, specs
from shapebias.study.search import halving, widening
from shapebias.study.stages.data import FetchWeights, Pack
from shapebias.study.stages.style import StylizerParts
from shapebias.study.storage import damage
from shapebias.study.tasks import CachedTask, CellTask, Machine, S, Task


class Embed(CachedTask[specs.FeaturesSpec]):
    """Stores a backbone's features of one pack, for every head, teacher and test to share."""

    rule = "embed"
    function = "features:embed"
    inputs = ("images", "weights")
    machine = Machine.GPU
    threads = 4

    images: Pack
    weights: FetchWeights


class Run(CellTask[specs.ModelSpec]):
    """A job that gives one model its validation result, by fitting it or only by scoring it."""

    job_pattern = f"{paths.CELL}/{{setting}}/seed{{seed}}"
    is_costly = True

    photos: Pack
    until: int | None = None  # Successive halving pauses the run at this epoch (a rung).
    since: int = 0  # The run last paused at this epoch.

    @property
    def suffix(self) -> str:
        return f"-epoch{self.until}" if self.until else ""

    @property
    def wildcards(self) -> Mapping[str, object]:
        setting = self.spec.folder.partition("/")[0]
        return self.cell._asdict() | {"setting": setting, "seed": self.spec.seed}

    def is_done(self) -> bool:
        return Path(self.output).exists()

    def align_output(self, done: bool) -> None:
        """Never delete a run's record. A job from an earlier start may have just written it."""


class Train(Run):
    """Fits a linear head, or trains a network to its end or to a rung."""

    rule = "train"
    function = "train:train"
    inputs = ("photos", "stylized", "weights", "stylizer", "targets", "features")
    machine = Machine.GPU
    threads = 8
    job_pattern = f"{Run.job_pattern}{{until}}"
    output_pattern = f"results/runs/{Run.job_pattern}/run{{until}}.json"

    spec: specs.FittedSpec
    stylized: CachedTask[specs.StylizedSpec] | None
    weights: tuple[FetchWeights, ...]  # There is one for each backbone, and none from scratch.
    stylizer: StylizerParts | None  # Set only if the run stylizes images during training.
    targets: tuple[Pack, ...]  # These hold the target images that the run's spec names.
    features: tuple[Embed, ...]  # These belong to the run's teacher, or to its frozen backbones.

    @property
    def setting(self) -> specs.Setting:
        assert isinstance(self.spec, specs.RunSpec), "Only a trained row has a search."
        return self.spec.setting

    @property
    def wildcards(self) -> Mapping[str, object]:
        return {**super().wildcards, "until": self.suffix}

    def is_done(self) -> bool:
        return super().is_done() or bool(self.until and (self.folder / records.RUN).exists())

    def record(self) -> records.Record | None:
        """A run that trained past the rung without pausing gets its record from its history."""
        record = super().record()
        if record or not self.until:
            return record
        if not (run := records.read_record(self.folder / records.RUN)):
            return None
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


class TrainPilot(Train):
    """Trains for a few batches, to check that training works and to measure its speed."""

    rule = "train_pilot"
    job_pattern = Run.job_pattern
    output_pattern = "results/pilot/{job}/run.json"

    @property
    def wildcards(self) -> Mapping[str, object]:
        return {key: value for key, value in super().wildcards.items() if key != "until"}


class TrainTogether(Task[specs.TogetherSpec]):
    """Trains several runs in one cluster job. Its output says only that each was attempted."""

    rule = "train_together"
    function = "together:train_together"
    inputs = ("needs_of_runs",)
    machine = Machine.GPU
    like = Train.rule
    threads = Train.threads

    runs: tuple[Train, ...]

    @property
    def wildcards(self) -> Mapping[str, object]:
        return {"key": f"{self.runs[0].cell.dataset}-{self.spec.digest}"}

    @property
    def needs_of_runs(self) -> list[Task[specs.Spec]]:
        return list(dict.fromkeys(need for run in self.runs for need in run.needs))

    @staticmethod
    def list_for(output: str) -> Path:
        """Return the file that lists a job's runs."""
        return paths.STATE / "together" / Path(output).name


class ScoreGiven(Run):
    rule = "score_given"
    function = "given:score_given"
    inputs = ("photos",)
    machine = Machine.GPU
    threads = 4
    output_pattern = "results/given/{job}/run.json"


class Decide(CellTask[S]):
    """A job that decides what a search trains next. `Widen` and `Halve` share its rule."""

    rule = "decide"
    inputs = ("runs",)
    machine = Machine.LOGIN
    output_pattern = "results/search/{job}/decision.json"

    runs: tuple[Train, ...]

    def tried(self) -> dict[specs.Setting, records.Record]:
        """Return each setting's record, or nothing until all the runs have finished."""
        tried = {run.setting: record for run in self.runs if (record := run.record())}
        return tried if all(run.setting in tried for run in self.runs) else {}


class Widen(Decide[specs.DecisionSpec]):
    function = "decide:widen"

    @property
    def wildcards(self) -> Mapping[str, object]:
        return self.cell._asdict() | {"key": f"round{self.spec.round}-{self.spec.digest}"}

    def decision(self) -> widening.Decision | None:
        tried = self.tried()
        paused_at = {run.setting: run.until for run in self.runs if run.until}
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
