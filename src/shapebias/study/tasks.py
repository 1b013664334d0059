"""What every stage has. A stage is a subclass of `Task`, and each of its jobs is an instance."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from shapebias.common.digests import MISSING, Problem, digests_of, warn_once
from shapebias.common.files import write_json
from shapebias.common.hashing import digest, file_digest
from shapebias.spec import paths, records
from shapebias.spec.frozen import Study
from shapebias.spec.specs import Spec
from shapebias.study.costs import Cost, Estimator
from shapebias.study.grid import Cell
from shapebias.study.storage import damage
from shapebias.study.storage.entries import problem_in

S = TypeVar("S", bound=Spec, covariant=True)


class Machine(Enum):
    LOGIN = "where the driver runs"
    CPU = "a compute node"
    GPU = "a compute node with a GPU"


STAGES: dict[str, type["Task[Spec]"]] = {}  # by rule; importing `study.stages` fills it


@dataclass(frozen=True, eq=False, kw_only=True)
class Task(Generic[S]):
    """One job, known by its only declared output."""

    rule: ClassVar[str]
    function: ClassVar[str]  # in `shapebias.jobs`, as "module:name". It gets the task
    inputs: ClassVar[tuple[str, ...]] = ()  # the fields that hold the tasks that it needs
    machine: ClassVar[Machine] = Machine.CPU
    like: ClassVar[str] = "predict"  # whose resources a GPU stage gets, if a profile lacks its own
    threads: ClassVar[int] = 1
    job_pattern: ClassVar[str]  # tells the stage's jobs apart, by Snakemake's wildcards
    output_pattern: ClassVar[str]

    study: Study = field(repr=False)
    spec: S

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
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
        raise NotImplementedError

    @cached_property
    def output(self) -> str:
        return self.output_path().format(**self.wildcards)

    @property
    def log(self) -> str:
        return self.log_path().format(**self.wildcards)

    @property
    def folder(self) -> Path:
        """Where the job's work lies."""
        return Path(self.output).parent

    @property
    def title(self) -> str:
        return f"{self.rule} {self.job_pattern.format(**self.wildcards)}"

    def input(self, name: str) -> tuple["Task[Spec]", ...]:
        """The field of an input holds a task, several or None."""
        value = getattr(self, name)
        return (value,) if isinstance(value, Task) else tuple(value or ())

    @property
    def needs(self) -> list["Task[Spec]"]:
        return [task for name in self.inputs for task in self.input(name)]

    def is_done(self) -> bool:
        raise NotImplementedError

    def align_output(self, done: bool) -> None:
        """Make the declared output say what `is_done` says, as Snakemake sees only that file."""
        if not done:
            Path(self.output).unlink(missing_ok=True)

    def cost(self, estimator: Estimator) -> Cost:
        return Cost(1)


@dataclass(frozen=True, eq=False, kw_only=True)
class CachedTask(Task[S]):
    """It fills an entry of the cache, which studies share. Its output is a receipt for that."""

    job_pattern = "{key}"
    output_pattern = "results/receipts/{rule}/{job}.json"

    name: str  # for people, in the names of the receipt and the log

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
        if (problem := self.problem()) and problem.what != MISSING:
            warn_once(problem, "It is made again when it is needed.")
        return not problem

    def problem(self) -> Problem | None:
        return next(filter(None, map(problem_in, self.entries)), None)

    def align_output(self, done: bool) -> None:
        if done and not Path(self.output).exists():
            write_json(Path(self.output), {"entries": [str(entry) for entry in self.entries]})
        super().align_output(done)


@dataclass(frozen=True, eq=False, kw_only=True)
class CellTask(Task[S]):
    """It works on one cell. Its output is its record, which is written last."""

    job_pattern = f"{paths.CELL}/{{key}}"
    is_costly: ClassVar[bool] = False  # then damage is the user's to mend, and never made good

    cell: Cell
    _read: dict[tuple[int, ...], records.Record | None] = field(default_factory=dict, repr=False)

    @property
    def wildcards(self) -> Mapping[str, object]:
        return self.cell._asdict() | {"key": self.spec.digest}

    @property
    def title(self) -> str:
        return f"{self.rule} {self.cell}"

    def record(self) -> records.Record | None:
        """Each version of the file is read once."""
        try:
            file = os.stat(self.output)  # noqa: PTH116 - making a Path costs more than the call
        except FileNotFoundError:
            return None
        if (version := (file.st_ino, file.st_ctime_ns, file.st_size)) not in self._read:
            read = records.read_record if self.is_costly else damage.read_if_intact
            self._read[version] = read(Path(self.output))
        return self._read[version]

    def problems(self, record: records.Record) -> Iterator[Problem]:
        """In the files that the job left beside its record."""
        return damage.in_outputs(Path(self.output), record)

    def write_record(self, facts: dict[str, Any], files: Iterable[str] = ()) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)  # a name may start with `..`
        record = {
            "format": records.RECORD_FORMAT,
            **facts,
            "digests": digests_of(self.folder, files),
            "inputs": self._digest_of_inputs(),
            "spec": self.spec.model_dump(),
        }
        write_json(Path(self.output), record)

    def is_done(self) -> bool:
        """A run that was deleted and trained again may differ from the one that this job saw."""
        record = self.record()
        if record is None or record["inputs"] != self._digest_of_inputs():
            return False
        if problem := next(self.problems(record), None):
            warn_once(problem, "`shapebias run` makes it again.")
        return not problem

    def fingerprint(self) -> str | None:
        """Of the output's content. File times do not survive a copy, or a purge's `touch`."""
        try:
            return file_digest(Path(self.output))[:16]
        except FileNotFoundError:
            return None

    def _digest_of_inputs(self) -> str:
        needs = [need for need in self.needs if isinstance(need, CellTask)]
        return digest(sorted(str(need.is_done() and need.fingerprint()) for need in needs))[:16]


def walk(goals: Iterable[Task[Spec]]) -> Iterator[tuple[Task[Spec], bool]]:
    """Each task that the goals lead to, and whether it is done. The walk stops at done ones."""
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
