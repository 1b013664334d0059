"""This module declares the jobs that train runs, and that decide which runs to train next."""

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
    """This job stores the features that a frozen backbone gives the images of one pack.

    Every head, teacher and test with that backbone then shares them, whatever the images' roles.
    """

    rule = "embed"
    function = "features:embed"
    inputs = ("images", "weights")
    machine = Machine.GPU
    threads = 4

    images: Pack
    weights: FetchWeights


class Run(CellTask[specs.ModelSpec]):
    """A run is a job that produces one model's validation result.

    It either trains the model, or scores a model that the user has already trained.
    """

    job_pattern = f"{paths.CELL}/{{setting}}/seed{{seed}}"
    is_costly = True

    photos: Pack
    until: int | None = None  # Successive halving pauses the run at this epoch (a rung).
    since: int = 0  # The run last paused at this epoch.

    @property
    def suffix(self) -> str:
        """Return the file-name suffix for a job that pauses at an epoch, or "" for a full run."""
        return f"-epoch{self.until}" if self.until else ""

    @property
    def wildcards(self) -> Mapping[str, object]:
        setting = self.spec.folder.partition("/")[0]
        return self.cell._asdict() | {"setting": setting, "seed": self.spec.seed}

    def is_done(self) -> bool:
        return Path(self.output).exists()

    def align_output(self, done: bool) -> None:
        """Do nothing, so that a training run's `run.json` is never deleted.

        A job from an earlier start of the study may have just written that file.
        """


class Train(Run):
    """This job trains one run to its end, or to an epoch at which runs pause to be compared."""

    rule = "train"
    function = "train:train"
    inputs = ("photos", "stylized", "weights", "stylizer", "targets", "features")
    machine = Machine.GPU
    threads = 8
    job_pattern = f"{Run.job_pattern}{{until}}"
    output_pattern = f"results/runs/{Run.job_pattern}/run{{until}}.json"

    spec: specs.FittedSpec
    # This is set only if the run trains or validates on stored stylized images.
    stylized: CachedTask[specs.StylizedSpec] | None
    weights: tuple[FetchWeights, ...]  # There is one for each backbone, and none from scratch.
    stylizer: StylizerParts | None  # This is set only if the run stylizes images during training.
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
        """Return the run's JSON summary at the epoch where this job ends, or None if there is none.

        If the run trained past that epoch without pausing, the summary is rebuilt from
        `history.csv`.
        """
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


class TrainPilot(Train):
    """This job trains for a few batches, to check that training works and to measure its speed."""

    rule = "train_pilot"
    job_pattern = Run.job_pattern
    output_pattern = "results/pilot/{job}/run.json"

    @property
    def wildcards(self) -> Mapping[str, object]:
        return {key: value for key, value in super().wildcards.items() if key != "until"}


class TrainTogether(Task[specs.TogetherSpec]):
    """This job trains several runs of one dataset, so that they need only one cluster job.

    Its output says only that every run was attempted, and not that the runs succeeded.
    """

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
        """Return the path of the file that lists the runs for one cluster job to train."""
        return paths.STATE / "together" / Path(output).name


class ScoreGiven(Run):
    """This job scores a model that the user has already trained on the validation images."""

    rule = "score_given"
    function = "given:score_given"
    inputs = ("photos",)
    machine = Machine.GPU
    threads = 4
    output_pattern = "results/given/{job}/run.json"


class Decide(CellTask[S]):
    """This is the base class of the jobs that decide what a hyperparameter search trains next.

    Its subclasses `Widen` and `Halve` share one Snakemake rule.
    """

    rule = "decide"
    inputs = ("runs",)
    machine = Machine.LOGIN
    output_pattern = "results/search/{job}/decision.json"

    runs: tuple[Train, ...]

    def tried(self) -> dict[specs.Setting, records.Record]:
        """Return a map from each hyperparameter setting to the JSON summary of its run.

        The map is empty until all the runs have finished.
        """
        tried = {}
        for run in self.runs:
            if not (record := run.record()):
                return {}
            tried[run.setting] = record
        return tried


class Widen(Decide[specs.DecisionSpec]):
    """This job decides which hyperparameter settings to try after a round of the search."""

    function = "decide:widen"

    @property
    def wildcards(self) -> Mapping[str, object]:
        return self.cell._asdict() | {"key": f"round{self.spec.round}-{self.spec.digest}"}

    def decision(self) -> widening.Decision | None:
        """Return what the search does next, or None until all runs of the round have finished."""
        tried = self.tried()
        paused_at = {run.setting: run.until for run in self.runs if run.until}
        if setting := halving.runner_up(tried, paused_at):
            reason = "all that went on diverged, and it is the best that paused at the latest rung"
            return widening.Decision(None, (widening.Step(setting, reason),), None)
        return widening.decide(tried, self.spec.free, self.spec.is_last) if tried else None


class Halve(Decide[specs.RungSpec]):
    """This job compares runs that paused at the same epoch, and lets only the best continue."""

    function = "decide:halve"

    @property
    def wildcards(self) -> Mapping[str, object]:
        return self.cell._asdict() | {"key": f"epoch{self.spec.epochs}-{self.spec.digest}"}

    def rung_results(self) -> list[halving.RungResult]:
        return halving.rule(self.tried(), halving.Cut(self.spec.epochs, self.spec.keep))
