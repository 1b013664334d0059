"""The cached jobs of a study: all that runs and probes need before they can start."""

from functools import cache
from typing import Any

from shapebias.study import grid, specs
from shapebias.study.frozen import Engine, Pictures, Study, Weights
from shapebias.study.tasks import Task

NEED_AN_ENGINE = ("cue_conflict", "unseen_styles")


class Supplies:
    def __init__(self, study: Study, tasks: dict[str, Task]) -> None:
        self.study, self.tasks = study, tasks
        self.pack, self.stylized = cache(self._pack), cache(self._stylized)
        self.probe_images = cache(self._probe_images)

    def _add(self, task: Task) -> Task:
        return self.tasks.setdefault(task.output, task)

    def _cached(
        self,
        rule: str,
        spec: specs.Spec,
        needs: dict[str, Task],
        name: str,
        subject: Any,
        part: str = "",
    ) -> Task:
        entry = self.study.config.cache / rule / f"{spec.digest}{part}"
        return self._add(
            Task(rule, {"key": f"{name}-{entry.name}"}, spec, needs, (entry,), subject)
        )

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
        needs, entries = {s.output: s for s in shards}, tuple(s.folder for s in shards)
        key = f"{name}-{spec.digest}-{count}"
        return self._add(Task("gather_shards", {"key": key}, spec, needs, entries))

    def weights(self, weights: Weights) -> Task:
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

    def stylizer(self, engine: Engine) -> dict[str, Task]:
        """The weights and the style bank."""
        parts = {"encoder": self.weights(engine.encoder), "decoder": self.weights(engine.decoder)}
        paintings, spec = self.study.paintings, grid.bank_spec(self.study, engine)
        needs = parts | self._source(paintings, None)
        return parts | {"bank": self._sharded("style_bank", spec, needs, "paintings", paintings)}

    def _stylized(self, dataset: str, row: str | None = None) -> Task:
        needs = {"photos": self.pack(dataset), **self.stylizer(self.study.engine_of(row))}
        spec = grid.stylized_spec(self.study, dataset, row)
        return self._sharded("stylize", spec, needs, dataset, self.study.datasets[dataset])

    def _probe_images(self, dataset: str) -> dict[str, Task]:
        """By the name of the probe in the tables. Separability has no images of its own."""
        study, config = self.study, self.study.config

        def make(probe: str, engine: Engine | None, extra: Pictures | None = None) -> Task:
            spec = specs.ProbeImagesSpec(
                probe=probe,
                photos=self.pack(dataset).spec,
                split=config.split(dataset),
                size=config.train.image_size,
                most=config.probe_limit(probe),
                version=specs.PROBE_VERSION,
                bank=engine and grid.bank_spec(study, engine),
                source=extra and extra.source,
            )
            needs = {"photos": self.pack(dataset), **(self.stylizer(engine) if engine else {})}
            return self._cached("probe_images", spec, needs, f"{dataset}-{probe}", extra)

        tasks = {
            probe: make(probe, study.engine if probe in NEED_AN_ENGINE else None)
            for probe in config.probes
            if probe != "separability"
        }
        if "unseen_styles" in tasks and study.other_engine:
            tasks["other_engine"] = make("unseen_styles", study.other_engine)
        for name, pictures in study.extra_tests[dataset].items():
            tasks[f"extra_{name}"] = make("extra", None, pictures)
        return tasks
