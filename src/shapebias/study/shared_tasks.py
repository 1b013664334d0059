"""This module creates the jobs that put images and weights into the cache for all runs to use."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from itertools import product
from typing import TypeVar

from shapebias.spec import specs
from shapebias.spec.frozen import (
    EngineWeights,
    ImageSet,
    Study,
    Weights,
    as_cached,
)
from shapebias.spec.registry.probes import KINDS, OTHER_ENGINE, PROBES
from shapebias.spec.registry.regimes import BASE
from shapebias.study import grid
from shapebias.study.stages.data import Download, FetchWeights, GetImages, Pack, Render
from shapebias.study.stages.evaluate import ProbeImages
from shapebias.study.stages.style import GatherShards, Shard, StyleBank, Stylize, StylizerParts
from shapebias.study.stages.train import Embed
from shapebias.study.tasks import CachedTask, S, Task

GETTERS: dict[str, type[GetImages]] = {"download": Download, "rendered": Render}

T = TypeVar("T", bound=Task[specs.Spec])


class TaskRegister(dict[str, Task[specs.Spec]]):
    """This maps each output path to its job, so that a job requested twice is one object."""

    def add(self, task: T) -> T:
        """Add a job and return it, or return the known job that has the same output."""
        known = self.setdefault(task.output, task)
        assert isinstance(known, type(task))
        return known


class SharedTasks:
    """This creates the jobs that download, cache and stylize the inputs of training and testing."""

    def __init__(self, study: Study, tasks: TaskRegister) -> None:
        self.study, self.add = study, tasks.add
        self.pack, self.stylized = cache(self._pack), cache(self._stylized)
        self.stylizer, self.probe_images = cache(self._stylizer), cache(self._probe_images)

    def weights(self, weights: Weights) -> FetchWeights:
        weights = as_cached(weights)
        spec = weights.spec
        return self.add(
            FetchWeights(study=self.study, spec=spec, name=spec.architecture, weights=weights)
        )

    def _source(self, images: ImageSet, dataset: str | None) -> GetImages | None:
        """Return the job that downloads or draws a set of images, or None for a user's files."""
        if not (stage := GETTERS.get(images.source.kind)):
            return None
        name = dataset or "paintings"
        return self.add(stage(study=self.study, spec=images.source, name=name, dataset=dataset))

    def _pack(self, dataset: str, key: str = BASE) -> Pack:
        study, name = self.study, dataset if key == BASE else f"{dataset}-{key}"
        spec = grid.pack_spec(study, dataset, key)
        source = self._source(study.sets_of(dataset)[key], dataset)
        return self.add(
            Pack(study=study, spec=spec, name=name, dataset=dataset, set=key, source=source)
        )

    def targets(self, dataset: str, *chosen: specs.TargetSpec | None) -> tuple[Pack, ...]:
        """Return the packs that hold these target images."""
        wanted = (own for own in self.study.targets_of(dataset).values() if own.spec in chosen)
        return tuple(dict.fromkeys(self.pack(dataset, key) for own in wanted for key in own.files))

    def features(
        self, backbones: Iterable[tuple[specs.FeaturesSpec, Weights]], packs: Sequence[Pack]
    ) -> tuple[Embed, ...]:
        """Return the jobs that store each backbone's features of each pack."""
        tasks = []
        for (spec, weights), pack in product(backbones, packs):
            task = Embed(
                study=self.study,
                spec=specs.FeaturesSpec(**spec.model_dump() | {"images": pack.spec, "split": None}),
                name=pack.name,
                images=pack,
                weights=self.weights(weights),
            )
            tasks.append(self.add(task))
        return tuple(tasks)

    def _in_shards(self, shard: Callable[..., Shard[S]], images: ImageSet) -> CachedTask[S]:
        """Divide the work on a set of images among several jobs, and return a job that covers all.

        With several parts (shards), the returned job waits for all of them. With one, it is that
        part.
        """
        count = self.study.config.styles.shards_for(images.count)
        shards = tuple(
            self.add(shard(study=self.study, number=n, count=count)) for n in range(count)
        )
        first = shards[0]
        gather = GatherShards(study=self.study, spec=first.spec, name=first.name, shards=shards)
        return first if count == 1 else self.add(gather)

    def _stylizer(self, engine: EngineWeights, size: int) -> StylizerParts:
        encoder, decoder = self.weights(engine.encoder), self.weights(engine.decoder)
        shard = partial(
            StyleBank,
            spec=grid.bank_spec(self.study, engine, size),
            name="paintings",
            paintings=self._source(self.study.paintings, None),
            encoder=encoder,
            decoder=decoder,
        )
        return StylizerParts(encoder, decoder, self._in_shards(shard, self.study.paintings))

    def _stylized(self, dataset: str, row: str | None = None) -> CachedTask[specs.StylizedSpec]:
        shard = partial(
            Stylize,
            spec=grid.stylized_spec(self.study, dataset, row),
            name=dataset,
            photos=self.pack(dataset),
            stylizer=self.stylizer(self.study.engine_of(row), self.study.size_of(row)),
        )
        return self._in_shards(shard, self.study.datasets[dataset])

    def _probe_images(self, dataset: str, size: int) -> dict[str, ProbeImages]:
        """Return the jobs that make altered test images for a dataset, one job for each probe.

        A probe is a test of what a model relies on, and the keys are the probes' names in the
        tables. A probe that examines a model's features has no images of its own, and so no job.
        """
        study, config = self.study, self.study.config

        def make(probe: str, engine: EngineWeights | None) -> ProbeImages:
            judge, partner = (
                (study.judge, study.partner) if KINDS[probe].needs_judge else [None] * 2
            )
            spec = specs.ProbeImagesSpec(
                probe=probe,
                photos=self.pack(dataset).spec,
                split=study.split(dataset),
                size=size,
                most=config.probe_limit(probe),
                version=study.probe_versions[probe],
                bank=engine and grid.bank_spec(study, engine, size),
                judge=judge and judge.spec,
                partner=partner and partner.spec,
                framing=config.train.framing,
            )
            task = ProbeImages(
                study=study,
                spec=spec,
                name=f"{dataset}-{probe}",
                photos=self.pack(dataset),
                stylizer=self.stylizer(engine, size) if engine else None,
                judge=self.weights(judge) if judge else None,
                partner=self.weights(partner) if partner else None,
            )
            return self.add(task)

        tasks = {}
        for probe in (name for name in config.probes if not PROBES[name].uses_features):
            tasks[probe] = make(probe, study.engine if PROBES[probe].stylizations else None)
            if PROBES[probe].repeats_with_other_engine and study.other_engine:
                tasks[OTHER_ENGINE] = make(probe, study.other_engine)
        return tasks
