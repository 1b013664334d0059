"""Identifying weights, and trying unfamiliar ones before any job."""

import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from shapebias.data.trees import signature
from shapebias.errors import UserError
from shapebias.files import write_text
from shapebias.hashing import UNREADABLE, digest
from shapebias.study import catalogue, scan
from shapebias.study.frozen import Weights
from shapebias.study.paths import STATE
from shapebias.study.specs import WeightsSpec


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


def check_weights(all_weights: Sequence[Weights], image_size: int) -> None:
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
