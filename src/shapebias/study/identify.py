"""From a config to a study: look at every input once, and refuse the bad ones before any job."""

import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from shapebias.data.partition import partition
from shapebias.data.split import check_classes, check_metric
from shapebias.data.trees import Tree, signature
from shapebias.errors import UserError, some
from shapebias.files import write_text
from shapebias.hashing import UNREADABLE, digest
from shapebias.layouts.recognise import find_labelled
from shapebias.study import catalogue, scan
from shapebias.study.config import Config
from shapebias.study.frozen import Pictures, Seen, Study, Weights
from shapebias.study.paths import STATE
from shapebias.study.rejects import check_rejected
from shapebias.study.specs import RENDER_VERSION, Source, WeightsSpec

RENDERED_BYTES = 10_000


@contextmanager
def _under(key: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"{key}: {error}") from error


def identify(config: Config) -> Study:
    styles = config.styles
    datasets = {name: _dataset(config, name) for name in config.grid.datasets}
    encoder, decoder = catalogue.ENGINE_PARTS[styles.engine]
    models = {name: config.model(name) for name in config.grid.models}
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
        encoder=identify_weights(encoder, styles.encoder, "styles.encoder"),
        decoder=identify_weights(decoder, styles.decoder, "styles.decoder"),
    )
    _check_weights([*study.models.values(), study.encoder, study.decoder], config.train.image_size)
    return study


def _dataset(config: Config, name: str) -> Pictures:
    entry = config.datasets[name]

    def examine(tree: Tree) -> dict[str, Any]:
        found = find_labelled(tree, entry)
        check_rejected(config, name, len(found.labels), found.rejected)
        classes = len(set(found.labels.values()))
        check_classes(found.labels.values())
        check_metric(entry.metric, classes)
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
            yield f"{name}: {pictures.count:,} images in {seen.classes} classes ({seen.layout})"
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


def identify_weights(architecture: str, path: Path | None, key: str) -> Weights:
    shipped = path is None and architecture == catalogue.COMPACT_DECODER
    if file := catalogue.SHIPPED_DECODER if shipped else path:
        sha256 = scan.file_digests(file.parent, {file.name: signature(file)})[file.name]
        if sha256 == UNREADABLE:
            fault = "is not a readable file" if file.exists() else "does not exist"
            raise UserError(f"{key}: {file.absolute()} {fault}.")
        source = f"sha256:{sha256}"
        title = f"{'shipped' if shipped else f'local file {file.name}'}, sha256 {sha256[:8]}"
    elif architecture in catalogue.PUBLISHED_WEIGHTS:
        url, sha256 = catalogue.PUBLISHED_WEIGHTS[architecture]
        source, title = f"sha256:{sha256}", f"published {url.rpartition('/')[2]}"
    elif catalogue.is_timm(architecture):
        source, title = "timm", f"timm {architecture}"
    else:
        source = f"torchvision {catalogue.TORCHVISION_WEIGHTS}"
        title = f"torchvision {architecture} {catalogue.TORCHVISION_WEIGHTS}"
    spec = WeightsSpec(architecture=architecture, source=source)
    return Weights(spec=spec, title=title, key=key, path=path)


def _check_weights(all_weights: Sequence[Weights], image_size: int) -> None:
    """Try new files and unfamiliar names once, in a process that may import torch."""
    built_in = {*catalogue.KNOWN_MODELS, *catalogue.PUBLISHED_WEIGHTS, catalogue.COMPACT_DECODER}
    passed = {
        STATE / "checked" / digest(weights.spec.digest, image_size)[:16]: weights
        for weights in all_weights
        if weights.path or weights.spec.architecture not in built_in
    }
    new = {mark: weights for mark, weights in passed.items() if not mark.exists()}
    if not new:
        return
    request = {"image_size": image_size, "weights": [w.model_dump_json() for w in new.values()]}
    result = subprocess.run(
        [sys.executable, "-m", "shapebias.jobs.preflight"],
        input=json.dumps(request),
        capture_output=True,
        text=True,
    )
    if result.returncode:
        raise UserError(result.stdout.strip() or f"Checking the weights failed:\n{result.stderr}")
    for mark in new:
        write_text(mark, "")
