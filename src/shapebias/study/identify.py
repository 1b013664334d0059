"""From a config to a study: look at every input once, and refuse the bad ones before any job."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from shapebias.data.partition import partition
from shapebias.data.split import check_classes, check_metric
from shapebias.data.trees import Tree
from shapebias.errors import UserError, some
from shapebias.hashing import UNREADABLE
from shapebias.layouts.labelled import match_classes
from shapebias.layouts.recognise import find_labelled
from shapebias.study import catalogue, scan
from shapebias.study.config import Config, Styles
from shapebias.study.frozen import Engine, Pictures, Seen, Study
from shapebias.study.rejects import check_rejected
from shapebias.study.specs import RENDER_VERSION, Source
from shapebias.study.weights import check_weights, identify_weights

RENDERED_BYTES = 10_000


@contextmanager
def _under(key: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"{key}: {error}") from error


def identify(config: Config) -> Study:
    datasets = {name: _dataset(config, name) for name in config.grid.datasets}
    models = {name: config.model(name) for name in config.grid.models}
    variants = {n: _engine(config.rows[n].styles, f"variants.{n}.styles") for n in config.variants}
    other = _other_engine(config)
    study = Study(
        config=config,
        datasets=datasets,
        paintings=_paintings(config),
        models={
            name: identify_weights(
                model.architecture or name, model.weights, f"models.{name}.weights"
            )
            for name, model in models.items()
        },
        engine=_engine(config.styles, "styles"),
        variant_engines=variants,
        extra_tests={name: _extra_tests(config, name, datasets[name]) for name in datasets},
        other_engine=other,
    )
    engines = filter(None, (study.engine, other, *variants.values()))
    parts = [weights for engine in engines for weights in (engine.encoder, engine.decoder)]
    check_weights([*study.models.values(), *parts], config.train.image_size)
    return study


def _engine(styles: Styles, key: str) -> Engine:
    encoder, decoder = catalogue.ENGINE_PARTS[styles.engine]
    return Engine(
        name=styles.engine,
        encoder=identify_weights(encoder, styles.encoder, f"{key}.encoder"),
        decoder=identify_weights(decoder, styles.decoder, f"{key}.decoder"),
    )


def _other_engine(config: Config) -> Engine | None:
    """The compact engine's weights are always at hand. Those of vgg are where the user says so."""
    if "unseen_styles" not in config.probes or not (
        config.styles.engine == "vgg" or config.other_engine
    ):
        return None
    files = config.other_engine.model_dump() if config.other_engine else {}
    return _engine(
        Styles(engine="compact" if config.styles.engine == "vgg" else "vgg", **files),
        "other_engine",
    )


def _extra_tests(config: Config, dataset: str, photos: Pictures) -> dict[str, Pictures]:
    def examine(tree: Tree) -> dict[str, Any]:
        found = find_labelled(tree)
        if photos.seen:
            match_classes(found.labels.values(), photos.seen.classes)
        digests = scan.content_digests(tree, list(found.labels))
        return _facts(tree, digests, scan.dataset_identity(found, digests))

    tests = {}
    for name, path in config.datasets[dataset].extra_tests.items():
        with _under(f"datasets.{dataset}.extra_tests.{name}"):
            tests[name] = _own(path, scan.examined(path, photos.source.id, (), examine))
    return tests


def _dataset(config: Config, name: str) -> Pictures:
    entry = config.datasets[name]

    def examine(tree: Tree) -> dict[str, Any]:
        found = find_labelled(tree, entry)
        check_rejected(config, name, len(found.labels), found.rejected)
        classes = sorted(set(found.labels.values()))
        check_classes(found.labels.values())
        check_metric(entry.metric, len(classes))
        digests = scan.content_digests(tree, list(found.labels))
        readable = [p for p in found.photos(digests) if p.sha256 != UNREADABLE]
        partition(readable, config.split(name))  # a trial, before any job
        seen = Seen(
            layout=found.layout, classes=classes, orphans=found.orphans, skipped=found.skipped
        )
        return _facts(tree, digests, scan.dataset_identity(found, digests)) | {
            "seen": seen.model_dump()
        }

    with _under(f"datasets.{name}"):
        if entry.path:
            options = [entry.model_dump(mode="json"), config.split(name).digest]
            return _own(entry.path, scan.examined(entry.path, options, entry.table, examine))
        if entry.render:
            check_classes(catalogue.DICE * entry.render)
            return _rendered("dice", entry.render, len(catalogue.DICE) * entry.render)
        return _download(catalogue.DATASETS[name])


def _paintings(config: Config) -> Pictures:
    styles = config.styles

    def examine(tree: Tree) -> dict[str, Any]:
        digests = scan.content_digests(tree, tree.images)
        count = styles.shards_for(len(digests))
        parts = ({name: digests[name] for name in tree.images[n::count]} for n in range(count))
        shards = {"shards": [scan.paintings_identity(part) for part in parts]}
        return _facts(tree, digests, scan.paintings_identity(digests)) | shards

    if styles.path:
        with _under("styles.path"):
            return _own(styles.path, scan.examined(styles.path, styles.shard_size, (), examine))
    if styles.render:
        return _rendered("paintings", styles.render, styles.render)
    return _download(catalogue.PAINTINGS)


def _facts(tree: Tree, digests: dict[str, str], identity: str) -> dict[str, Any]:
    size = sum(tree.sizes[name] for name in digests)
    return {"source": {"kind": "folder", "id": identity}, "count": len(digests), "size": size}


def _own(path: Path, facts: dict[str, Any]) -> Pictures:
    return Pictures(title=f"{facts['count']:,} files in {path.resolve().name}", path=path, **facts)


def recognised(study: Study) -> Iterator[str]:
    """What was made of each `path:`, for the user to check."""
    for name, pictures in study.datasets.items():
        if seen := pictures.seen:
            classes = len(seen.classes)
            yield f"{name}: {pictures.count:,} images in {classes} classes ({seen.layout})"
            if seen.orphans:
                yield f"  rows with no image: {some(seen.orphans)}"
            yield from (f"  skipped {line}" for line in seen.skipped)


def _rendered(what: str, number: int, count: int) -> Pictures:
    source = Source(kind="rendered", id=f"{what}-{number}-v{RENDER_VERSION}")
    title = f"{count:,} synthetic {what}"
    return Pictures(source=source, count=count, size=count * RENDERED_BYTES, title=title)


def _download(download: catalogue.Download) -> Pictures:
    source = Source(kind="download", id=download.handle)
    size = int(download.gigabytes * 1e9)
    return Pictures(source=source, count=download.images, size=size, title=download.title)
