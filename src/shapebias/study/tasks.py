"""The base classes of stages. A stage is a subclass of `Task`, and a task is an instance."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar, dataclass_transform

from shapebias.common.digests import MISSING, Problem, digests_of, warn_once
from shapebias.common.files import write_json
from shapebias.common.hashing import digest, file_digest
from shapebias.spec import paths, records
from shapebias.spec.frozen import Study
from shapebias.spec.specs import Spec
from shapebias.study.grid import Cell
from shapebias.study.storage import damage
from shapebias.study.storage.entries import problem_in

S = TypeVar("S", bound=Spec, covariant=True)


class Machine(Enum):
    LOGIN = "where the driver runs"
    CPU = "a compute node"
    GPU = "a compute node with a GPU"


STAGES: dict[str, type["Task[Spec]"]] = {}  # By rule. Importing `study.stages` fills it.


@dataclass_transform(eq_default=False, kw_only_default=True, frozen_default=True)
@dataclass(frozen=True, eq=False, kw_only=True)
class Task(Generic[S]):
    """One job, identified by its output. It may write other files, unknown to Snakemake.

    Every subclass is a frozen dataclass too, so its annotated attributes are keyword arguments.
    """

    rule: ClassVar[str]
    function: ClassVar[str]  # "module:name" in `shapebias.jobs.stages`. It gets the task.
    inputs: ClassVar[tuple[str, ...]] = ()  # These fields hold the tasks that this task depends on.
    machine: ClassVar[Machine] = Machine.CPU
    like: ClassVar[str] = "predict"  # A GPU stage that a profile omits gets this rule's resources.
    threads: ClassVar[int] = 1
    job_pattern: ClassVar[str] = "{key}"  # Its Snakemake wildcards tell the stage's jobs apart.
    output_pattern: ClassVar[str] = "results/receipts/{rule}/{job}.json"

    study: Study = field(repr=False)
    spec: S

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        dataclass(cls, frozen=True, eq=False, kw_only=True)
        if "rule" in vars(cls):
            STAGES[cls.rule] = cls

    @classmethod
    def output_path(cls) -> str:
        return cls.output_pattern.replace("{rule}", cls.rule).replace("{job}", cls.job_pattern)

    @classmethod
    def log_path(cls) -> str:
        return f"logs/{cls.rule}/{cls.job_pattern}.log"

    @property
    def wildcards(self) -> Mapping[str, object]:
        return {"key": self.spec.digest}

    @cached_property
    def output(self) -> str:
        return self.output_path().format(**self.wildcards)

    @property
    def log(self) -> str:
        return self.log_path().format(**self.wildcards)

    @property
    def folder(self) -> Path:
        return Path(self.output).parent

    @property
    def title(self) -> str:
        return f"{self.rule} {self.job_pattern.format(**self.wildcards)}"

    def input(self, name: str) -> tuple["Task[Spec]", ...]:
        value = getattr(self, name)
        return (value,) if isinstance(value, Task) else tuple(value or ())

    @property
    def needs(self) -> list["Task[Spec]"]:
        return [task for name in self.inputs for task in self.input(name)]

    def is_done(self) -> bool:
        return Path(self.output).exists()

    def align_output(self, done: bool) -> None:
        """Make the output exist exactly if the job is done, since Snakemake sees only that."""
        if not done:
            Path(self.output).unlink(missing_ok=True)


class CachedTask(Task[S]):
    """A job that fills a cache entry. Its output is a receipt."""

    name: str  # This makes the file names of the receipt and the log readable.

    @property
    def entry_name(self) -> str:
        return self.spec.digest

    @cached_property
    def entries(self) -> tuple[Path, ...]:
        return (self.study.config.cache / self.rule / self.entry_name,)

    @property
    def wildcards(self) -> Mapping[str, object]:
        return {"key": f"{self.name}-{self.entry_name}"}

    @property
    def folder(self) -> Path:
        return self.entries[0]

    def is_done(self) -> bool:
        problem = self.problem()
        if problem and problem.what != MISSING:
            warn_once(problem, "It will be made again when a job needs it.")
        return not problem

    def problem(self) -> Problem | None:
        return next(filter(None, map(problem_in, self.entries)), None)

    def align_output(self, done: bool) -> None:
        if done and not Path(self.output).exists():
            write_json(Path(self.output), {"entries": [str(entry) for entry in self.entries]})
        super().align_output(done)


class CellTask(Task[S]):
    """A job of one cell. Its output is its record, which it writes last."""

    job_pattern = f"{paths.CELL}/{{key}}"
    # A costly job is never repeated automatically, so the user must repair its damaged files.
    is_costly: ClassVar[bool] = False

    cell: Cell
    _read: dict[tuple[int, ...], records.Record | None] = field(default_factory=dict, repr=False)

    @property
    def wildcards(self) -> Mapping[str, object]:
        return self.cell._asdict() | {"key": self.spec.digest}

    @property
    def title(self) -> str:
        fold = f", fold {self.study.fold}" if self.study.fold else ""
        return f"{self.rule} {self.cell}{fold}"

    def record(self) -> records.Record | None:
        """A damaged record counts as missing, unless the job is costly."""
        try:
            file = os.stat(self.output)  # noqa: PTH116 - creating a Path is slower than stat
        except FileNotFoundError:
            return None
        version = file.st_ino, file.st_ctime_ns, file.st_size
        if version not in self._read:
            read = records.read_record if self.is_costly else damage.read_if_intact
            self._read[version] = read(Path(self.output))
        return self._read[version]

    def problems(self, record: records.Record) -> Iterator[Problem]:
        return damage.in_outputs(Path(self.output), record)

    def write_record(self, facts: dict[str, Any], files: Iterable[str] = ()) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)  # A path in `files` may start with `..`.
        record = {
            "format": records.RECORD_FORMAT,
            **facts,
            "digests": digests_of(self.folder, files),
            "inputs": self._digest_of_inputs(),
            "spec": self.spec.model_dump(),
        }
        write_json(Path(self.output), record)

    def is_done(self) -> bool:
        """The inputs are compared too, as a run that was trained again may have other weights."""
        record = self.record()
        if record is None or record["inputs"] != self._digest_of_inputs():
            return False
        if problem := next(self.problems(record), None):
            warn_once(problem, "`shapebias run` makes it again.")
        return not problem

    def fingerprint(self) -> str | None:
        """Hash the output. File times change when a study is copied, or touched against a purge."""
        try:
            return file_digest(Path(self.output))[:16]
        except FileNotFoundError:
            return None

    def _digest_of_inputs(self) -> str:
        needs = [need for need in self.needs if isinstance(need, CellTask)]
        return digest(sorted(str(need.is_done() and need.fingerprint()) for need in needs))[:16]


def walk(goals: Iterable[Task[Spec]]) -> Iterator[tuple[Task[Spec], bool]]:
    """Yield each goal and all that the unfinished ones need, each with whether it is done."""
    seen, stack = set(), list(goals)
    while stack:
        task = stack.pop()
        if task.output not in seen:
            seen.add(task.output)
            done = task.is_done()
            yield task, done
            if not done:
                stack.extend(task.needs)


def outputs(tasks: Iterable[Task[Spec]]) -> list[str]:
    return [task.output for task in tasks]
