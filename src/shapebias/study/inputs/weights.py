"""Hashes weights, and tries out unfamiliar models before any job starts."""

import json
import pickle
import subprocess
from collections.abc import Sequence
from functools import partial
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Any

from shapebias import __version__
from shapebias.common import forkserver
from shapebias.common.errors import UserError
from shapebias.common.files import write_text
from shapebias.common.hashing import UNREADABLE, digest
from shapebias.data.io.trees import Folder
from shapebias.models.timm_folders import find_saved
from shapebias.spec.config.given import GivenRow
from shapebias.spec.frozen import Study, Weights, published_weights
from shapebias.spec.paths import STATE
from shapebias.spec.records import FAMILIARITY
from shapebias.spec.registry.engines import PARTS, shipped_file
from shapebias.spec.registry.model_sources import (
    KNOWN_MODELS,
    SAVED_TAG,
    TEACHER_SIZE,
    TIMM_PREFIXES,
    is_clip,
)
from shapebias.spec.registry.regimes import BASE, GIVEN
from shapebias.spec.specs import WeightsSpec
from shapebias.study.inputs import scan
from shapebias.study.inputs.trained_on import run_folder

CHECKED = STATE / "checked"  # It holds an empty file for each trial that has passed.
GIVEN_VERSION = 2  # Raise it when the same given model would get other scores.

Trial = tuple[Any, ...]  # The key for an error to name, a function of `preflight`, its arguments.


def identify_weights(architecture: str, path: Path | None, key: str) -> Weights:
    """Identify a network's weights, and the architecture that has their activation."""
    if not architecture.startswith(TIMM_PREFIXES):
        return _as_trained(_by_file_or_name(architecture, path, key), architecture)
    saved = find_saved(architecture)
    weights = _by_file_or_name(saved.architecture + SAVED_TAG, path or saved.weights, key)
    title = f"timm {saved.architecture} from {architecture}, {weights.title}"
    spec = WeightsSpec(**dict(weights.spec) | {"config": saved.config})
    weights = weights.model_copy(update={"spec": spec, "title": title})
    return _as_trained(weights, f"{saved.architecture}.{saved.tag}", saved.classes)


def _as_trained(weights: Weights, name: str, classes: int | None = None) -> Weights:
    """Switch a CLIP to the network that timm lists for the published weights `name`.

    `classes` is the number of outputs of a saved model. See `Timm.as_trained`.
    """
    if not is_clip(name):
        return weights
    ask = partial(_ask_preflight, [(weights.key, "as_trained", name, classes)])
    network = scan.remembered("timm", digest(name, classes, version("timm")), ask)["network"]
    named, _, tag = weights.spec.architecture.partition(".")
    if network == named:
        return weights
    spec = WeightsSpec(**dict(weights.spec) | {"architecture": f"{network}.{tag}"})
    return weights.model_copy(update={"spec": spec, "as_named": weights.spec})


def _by_file_or_name(architecture: str, path: Path | None, key: str) -> Weights:
    """Identify weights by their file's SHA-256, or by name if they are a download."""
    file = path or shipped_file(architecture)
    if not file:
        return published_weights(architecture, key)
    if file.is_dir():
        raise UserError(f"{key}: {file.absolute()} is not a readable file.")
    sha256 = _digest_of(file, key)
    title = f"{f'local file {file.name}' if path else 'shipped'}, sha256 {sha256[:8]}"
    spec = WeightsSpec(architecture=architecture, source=f"sha256:{sha256}")
    return Weights(spec=spec, title=title, key=key, path=path)


def identify_given(name: str, given: GivenRow, describe: bool = True) -> Weights:
    """Identify a given model by its settings, and by its files' hashes or its name on a hub.

    A model that the user's function builds is opened, and its weights and some outputs are hashed
    too. With `describe`, a checkpoint is also opened, to find its architecture.
    """
    key = f"given.{name}"
    files = {"model": given.path, "classes": given.classes}
    if given.path and given.path.suffix == ".onnx":  # Its weights may be in separate files.
        files |= {file.name: file for file in given.path.parent.glob("*.onnx?*data*")}
    contents = {part: _digest_of(path, f"{key}.{part}") for part, path in files.items() if path}
    facts = given.model_dump(mode="json", exclude={"dataset"}) | contents
    # Only the scores of our own runs were sure to be right under the first version of the readers.
    if run_folder(given.path) and not given.channels:
        del facts["channels"]
    else:
        facts["version"] = GIVEN_VERSION
    found: dict[str, str] = {}
    ask = partial(_ask_preflight, [(key, "describe", given)])
    if given.function:
        found = ask()
        facts["outputs"] = found["outputs"]
    elif describe and given.path and given.path.is_file() and not given.stated_architecture():
        found = scan.remembered("given", digest(facts), ask)
    title = f"{given.path.name}, digest {contents['model'][:8]}" if given.path else given.model
    spec = WeightsSpec(architecture=given.architecture or GIVEN, source=f"given:{digest(facts)}")
    architecture = found.get("architecture", "")
    return Weights(spec=spec, title=title, key=key, found_architecture=architecture)


def _digest_of(path: Path, key: str) -> str:
    if path.is_dir():
        names = (name for name in Folder(path).signatures if name != FAMILIARITY)
        return digest({name: scan.sha256_of(path / name) for name in names})
    sha256 = scan.sha256_of(path)
    if sha256 == UNREADABLE:
        problem = "is not a readable file" if path.exists() else "does not exist"
        raise UserError(f"{key}: {path.absolute()} {problem}.")
    return sha256


def _key_of(weights: Weights, study: Study) -> str:
    """Return the key of the study file that an error about these weights should name."""
    if weights.path or not weights.key.startswith("models."):
        return weights.key
    if any(weights is study.models[name] for name in study.config.grid.models):
        return "grid.models"
    return "train.teacher" if weights in study.teachers.values() else "A variant's model"


def check_weights(others: Sequence[Weights], study: Study) -> None:
    """Try out the user's weights files, unfamiliar models and own regimes, each only once.

    `others` holds the weights that belong to neither a model nor a teacher.
    """
    config, built_in = study.config, {*KNOWN_MODELS, *PARTS}
    trained = [(study.models[name], row) for name, row in config.trained]
    sized = [(weights, row.train.image_size) for weights, row in trained]
    sized += [(weights, TEACHER_SIZE) for weights in study.teachers.values()]
    sized += [(weights, config.train.image_size) for weights in others]
    trials: dict[str, Trial] = {}
    for weights, size in sized:
        if weights.path or weights.spec.architecture not in built_in:
            key = _key_of(weights, study)
            trials[digest(weights.spec.digest, size)] = key, "check_weights", weights, size
    for (name, given), (dataset, images) in product(config.given.items(), study.datasets.items()):
        if given.dataset in (None, dataset):
            # The classes of a dataset that is downloaded or rendered are not known yet.
            key, classes = f"given.{name}", images.found and images.found.classes
            identity = digest(study.given[name].spec.digest, classes)
            trials[identity] = key, "check_given", given, classes
    for name, network in (("judge", study.judge), ("partner", study.partner)):
        if network and getattr(config, name):
            key, spec = f"{name}.architecture", network.spec
            trials[digest(spec.digest, "judge")] = key, "check_synthesis", spec.architecture
    for weights, row in trained:
        stages = row.regime if row.method.checks_model else BASE, row.train.frozen_stages
        if stages != (BASE, 0) and row.has_loop:
            key, size = _key_of(weights, study), row.train.image_size
            identity = digest(weights.spec.digest, size, stages)
            trials[identity] = key, "check_stages", weights, size, *stages
    for name, own in study.own_regimes.items():
        trials[own.digest] = f"regimes.{name}", "check_regime", own
    marks = {CHECKED / digest(key, __version__)[:16]: trial for key, trial in trials.items()}
    if new := {mark: trial for mark, trial in marks.items() if not mark.exists()}:
        _ask_preflight(list(new.values()))
    for mark in new:
        write_text(mark, "")


def _ask_preflight(trials: Sequence[Trial]) -> dict[str, Any]:
    """Run trials in a subprocess, which may import torch, and return the last one's result."""
    command = forkserver.command("shapebias.evaluation.preflight:main")
    result = subprocess.run(command, input=pickle.dumps(trials), capture_output=True)
    output, errors = (text.decode(errors="replace") for text in (result.stdout, result.stderr))
    if result.returncode:
        raise UserError(output.strip() or f"Checking the weights failed:\n{errors}")
    return dict(json.loads(output.splitlines()[-1]))
