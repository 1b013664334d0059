"""The jobs that put images, weights and features into the cache, for all cells to use."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from itertools import product
from typing import TypeVar

from shapebias.spec import specs
from shapebias.spec.frozen import EXTRA, EngineWeights, ImageSet, Study, Weights, as_cached
from shapebias.spec.registry.probes import OTHER_ENGINE, PROBES
from shapebias.spec.registry.regimes import BASE
from shapebias.study import grid
from shapebias.study.stages.data import Download, FetchWeights, GetImages, Pack, Render
from shapebias.study.stages.evaluate import ProbeImages
from shapebias.study.stages.style import GatherShards, Shard, StyleBank, Stylize, StylizerParts
from shapebias.study.stages.train import Embed
from shapebias.study.tasks import CachedTask, S, Task

GETTERS: dict[str, type[GetImages]] = {"download": Download, "rendered": Render}

T = TypeVar("T", bound=Task[specs.Spec])
Backbones = Mapping[specs.FeaturesSpec, Weights]


class SharedTasks:
    def __init__(self, study: Study) -> None:
        self.study = study
        self.tasks: dict[str, Task[specs.Spec]] = {}  # Every known job, by its output.
        self.pack, self.stylized = cache(self._pack), cache(self._stylized)
        self.stylizer, self.probe_images = cache(self._stylizer), cache(self._probe_images)

    def add(self, task: T) -> T:
        """Return the known job with this one's output, so that each job is one object."""
        known = self.tasks.setdefault(task.output, task)
        assert isinstance(known, type(task))
        return known

    def weights(self, weights: Weights) -> FetchWeights:
        weights = as_cached(weights)
        spec, name = weights.spec, weights.spec.architecture
        return self.add(FetchWeights(study=self.study, spec=spec, name=name, weights=weights))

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

    def extra_packs(self, dataset: str) -> tuple[Pack, ...]:
        return tuple(self.pack(dataset, EXTRA + key) for key in self.study.extra_tests[dataset])

    def targets(self, dataset: str, *chosen: specs.TargetSpec | None) -> tuple[Pack, ...]:
        wanted = (own for own in self.study.targets_of(dataset).values() if own.spec in chosen)
        return tuple(dict.fromkeys(self.pack(dataset, key) for own in wanted for key in own.files))

    def features(self, backbones: Backbones, packs: Sequence[Pack]) -> tuple[Embed, ...]:
        tasks = []
        for (spec, weights), pack in product(backbones.items(), packs):
            task = Embed(
                study=self.study,
                spec=specs.FeaturesSpec(**spec.model_dump() | {"images": pack.spec, "split": None}),
                name=pack.name,
                images=pack,
                weights=self.weights(weights),
            )
            tasks.append(self.add(task))
        return tuple(tasks)

    def test_features(
        self, dataset: str, backbones: Backbones, more: Iterable[Pack] = ()
    ) -> tuple[Embed, ...]:
        packs = dict.fromkeys([self.pack(dataset), *self.extra_packs(dataset), *more])
        return self.features(backbones, list(packs))

    def _in_shards(self, shard: Callable[..., Shard[S]], images: ImageSet) -> CachedTask[S]:
        """Divide the work among shards. Return a job that waits for all, or else the only one."""
        study, count = self.study, self.study.config.styles.shards_for(images.count)
        shards = tuple(self.add(shard(study=study, number=n, count=count)) for n in range(count))
        first = shards[0]
        gather = GatherShards(study=study, spec=first.spec, name=first.name, shards=shards)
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
        study, photos = self.study, self.pack(dataset)
        spec = grid.stylized_spec(study, photos.spec, row)
        stylizer = self.stylizer(study.engine_of(row), study.size_of(row))
        shard = partial(Stylize, spec=spec, name=dataset, photos=photos, stylizer=stylizer)
        return self._in_shards(shard, study.datasets[dataset])

    def _probe_images(self, dataset: str, size: int) -> dict[str, ProbeImages]:
        """Return a job for each probe that has images of its own, by its name in the tables."""
        study, config = self.study, self.study.config

        def make(probe: str, engine: EngineWeights | None) -> ProbeImages:
            judge = study.judge if PROBES[probe].needs_judge else None
            partner = study.partner if PROBES[probe].needs_judge else None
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
