"""A costly job, and what it needs."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from shapebias.errors import UserError
from shapebias.files import write_json
from shapebias.hashing import digest, file_digest
from shapebias.study import cache, paths, records
from shapebias.study.grid import Cell


@dataclass(frozen=True, eq=False)
class Task:
    """One job, known by its only declared output."""

    rule: str
    wildcards: dict[str, Any]
    spec: Any
    needs: dict[str, "Task"] = field(default_factory=dict)
    entries: tuple[Path, ...] = ()  # in the cache; the output is then a receipt for them
    subject: Any = None  # the dataset's name, the `Weights`, the shard or the `Cell`
    _read: dict[tuple[int, ...], records.Record | None] = field(default_factory=dict, repr=False)

    @cached_property
    def output(self) -> str:
        return paths.OUTPUTS[self.rule].format(**self.wildcards)

    @property
    def log(self) -> str:
        return paths.LOGS[self.rule].format(**self.wildcards)

    @property
    def folder(self) -> Path:
        """Where the job's work lies."""
        return self.entries[0] if self.entries else Path(self.output).parent

    @property
    def title(self) -> str:
        if isinstance(self.subject, Cell):
            return f"{self.rule} {self.subject}"
        return f"{self.rule} {self.wildcards['key']}"

    def record(self) -> records.Record | None:
        """Of a job on a cell, once it is done. Each version of the file is read once."""
        try:
            file = os.stat(self.output)  # noqa: PTH116 - making a Path costs more than the call
        except FileNotFoundError:
            return None
        if (version := (file.st_ino, file.st_ctime_ns, file.st_size)) not in self._read:
            self._read[version] = records.read_record(Path(self.output))
        return self._read[version]

    def write_record(self, facts: dict[str, Any]) -> None:
        record = {
            "format": records.RECORD_FORMAT,
            **facts,
            "inputs": self._inputs(),
            "spec": self.spec.model_dump(),
        }
        write_json(Path(self.output), record)

    def winner(self) -> "Task | None":
        """Of a selection's runs, by their records."""
        runs = {run: run.record() for run in self.needs.values() if run.rule == "train"}
        if not all(runs.values()):
            raise UserError("A run has been deleted since the study started. Run it again.")
        return next(iter(records.ranked(runs, lambda run: run.spec.setting.label)), None)

    def write_receipt(self) -> None:
        write_json(Path(self.output), {"entries": [str(entry) for entry in self.entries]})

    def is_done(self) -> bool:
        if self.entries:
            return all(cache.is_complete(entry) for entry in self.entries)
        if self.rule in ("train", "train_pilot"):
            return Path(self.output).exists()
        # A run that was deleted and trained again may differ from the one that this job saw.
        record = self.record()
        return record is not None and record["inputs"] == self._inputs()

    def fingerprint(self) -> str | None:
        """Of the output's content. File times do not survive a copy, or a purge's `touch`."""
        try:
            return file_digest(Path(self.output))[:16]
        except FileNotFoundError:
            return None

    def _inputs(self) -> str:
        needs = [need for need in self.needs.values() if not need.entries]
        return digest(sorted(str(need.is_done() and need.fingerprint()) for need in needs))[:16]


def walk(goals: Iterable[Task]) -> Iterator[tuple[Task, bool]]:
    """Each task that the goals lead to, and whether it is done. The walk stops at done ones."""
    seen, stack = set(), list(goals)
    while stack:
        task = stack.pop()
        if task.output not in seen:
            seen.add(task.output)
            done = task.is_done()
            yield task, done
            if not done:
                stack.extend(task.needs.values())
