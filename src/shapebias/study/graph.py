"""The costly jobs of a study and what each needs. Snakemake schedules them; this only lists."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from shapebias.files import write_json
from shapebias.study import cache, grid, paths, records, specs
from shapebias.study.frozen import Pictures, Study, Weights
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
        """Of a run or a selection, once it is done."""
        return records.read_record(Path(self.output))

    def write_receipt(self) -> None:
        write_json(Path(self.output), {"entries": [str(entry) for entry in self.entries]})

    def is_done(self) -> bool:
        if self.entries:
            return all(cache.is_complete(entry) for entry in self.entries)
        try:
            made = Path(self.output).stat().st_mtime
            # A run that was deleted and trained again may differ from the one that predicted.
            runs = [need for need in self.needs.values() if need.rule == "train"]
            return all(Path(run.output).stat().st_mtime <= made for run in runs)
        except FileNotFoundError:
            return False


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


class Graph:
    def __init__(self, study: Study) -> None:
        self.study = study
        self.tasks: dict[str, Task] = {}
        self.cells = grid.cells(study.config.grid)
        self._engine = {
            "encoder": self._weights(study.encoder),
            "decoder": self._weights(study.decoder),
        }
        paintings = self._source(study.paintings, None)
        self.bank = self._sharded(
            "style_bank",
            grid.bank_spec(study),
            self._engine | paintings,
            "paintings",
            study.paintings,
        )
        self.packs = {name: self._pack(name) for name in study.datasets}
        self.stylized = {name: self._stylized(name) for name in study.datasets}
        self.runs = {
            cell: self._runs("train", cell, grid.run_specs(study, cell)) for cell in self.cells
        }
        self.pilots = {
            cell: self._runs("train_pilot", cell, [grid.pilot_spec(runs[0].spec)])[0]
            for cell, runs in self.runs.items()
        }
        self.selections = {cell: self.selection(cell, runs) for cell, runs in self.runs.items()}
        self.provisional = {
            cell: self.selection(cell, [self.tasks[run] for run in study.provisional[str(cell)]])
            for cell in self.cells
            if str(cell) in study.provisional
        }

    @property
    def all_runs(self) -> list[Task]:
        return [run for runs in self.runs.values() for run in runs]

    @property
    def goals(self) -> list[Task]:
        """What the default target asks for."""
        return [*self.all_runs, *self.selections.values()]

    @cached_property
    def downloads(self) -> list[Task]:
        return [task for task in self.tasks.values() if task.rule in ("download", "fetch_weights")]

    def partly_trained(self) -> dict[str, tuple[str, ...]]:
        """The finished runs of each cell that has some, but not all."""
        finished = {
            cell: tuple(run.output for run in runs if run.is_done())
            for cell, runs in self.runs.items()
        }
        return {str(c): runs for c, runs in finished.items() if 0 < len(runs) < len(self.runs[c])}

    def selections_so_far(self) -> list[Task]:
        """Those that need no training."""
        whole = [s for c, s in self.selections.items() if all(r.is_done() for r in self.runs[c])]
        return [*whole, *self.provisional.values()]

    def _add(self, task: Task) -> Task:
        return self.tasks.setdefault(task.output, task)

    def _cached(
        self,
        rule: str,
        spec: specs.Spec,
        needs: dict[str, Task],
        name: str | None = None,
        subject: Any = None,
        part: str = "",
    ) -> Task:
        entry = self.study.config.cache / rule / f"{spec.digest}{part}"
        key = f"{name}-{entry.name}" if name else entry.name
        return self._add(Task(rule, {"key": key}, spec, needs, (entry,), subject))

    def _weights(self, weights: Weights) -> Task:
        return self._cached("fetch_weights", weights.spec, {}, weights.spec.architecture, weights)

    def _source(self, pictures: Pictures, dataset: str | None) -> dict[str, Task]:
        source = pictures.source
        if source.kind == "folder":
            return {}
        rule = "download" if source.kind == "download" else "render"
        return {"source": self._cached(rule, source, {}, dataset or "paintings", dataset)}

    def _pack(self, dataset: str) -> Task:
        needs = self._source(self.study.datasets[dataset], dataset)
        return self._cached("pack", grid.pack_spec(self.study, dataset), needs, dataset, dataset)

    def _stylized(self, dataset: str) -> Task:
        needs = {"photos": self.packs[dataset], "bank": self.bank, **self._engine}
        spec = grid.stylized_spec(self.study, dataset)
        return self._sharded("stylize", spec, needs, dataset, self.study.datasets[dataset])

    def _sharded(
        self, rule: str, spec: specs.Spec, needs: dict[str, Task], name: str, pictures: Pictures
    ) -> Task:
        """One receipt for all shards, so that what needs them has few inputs."""
        count = self.study.config.styles.shards_for(pictures.count)
        shards = [
            self._cached(rule, spec, needs, name, (i, count), f"-{i + 1}of{count}")
            for i in range(count)
        ]
        if count == 1:
            return shards[0]
        return self._add(
            Task(
                "gather_shards",
                {"key": f"{name}-{spec.digest}-{count}"},
                spec,
                {shard.output: shard for shard in shards},
                tuple(shard.folder for shard in shards),
            )
        )

    def _runs(self, rule: str, cell: Cell, run_specs: Sequence[specs.RunSpec]) -> list[Task]:
        weights = self._weights(self.study.models[cell.model])
        needs = {"photos": self.packs[cell.dataset], "weights": weights}
        if run_specs[0].stylized:
            needs["stylized"] = self.stylized[cell.dataset]
        names = [
            cell._asdict() | {"setting": spec.folder.partition("/")[0], "seed": spec.seed}
            for spec in run_specs
        ]
        return [
            self._add(Task(rule, wildcards, spec, needs, subject=cell))
            for wildcards, spec in zip(names, run_specs, strict=True)
        ]

    def selection(self, cell: Cell, runs: Sequence[Task]) -> Task:
        stylized = self.stylized[cell.dataset]
        folders = tuple(sorted(run.spec.folder for run in runs))
        spec = specs.SelectionSpec(
            runs=folders, stylized=stylized.spec, version=specs.PREDICT_VERSION
        )
        needs = {"photos": self.packs[cell.dataset], "stylized": stylized}
        needs |= {run.output: run for run in runs}
        wildcards = cell._asdict() | {"key": spec.digest}
        return self._add(Task("predict", wildcards, spec, needs, subject=cell))
