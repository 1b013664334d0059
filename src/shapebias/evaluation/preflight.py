"""This script loads a study's weights, models and training methods, to find errors early.

The process that submits the jobs runs this script first. It does so in a subprocess, so that it
never has to import torch itself.
"""

import hashlib
import json
import sys
from pkgutil import resolve_name
from typing import Any

import torch
from torch.nn.modules.module import register_module_forward_pre_hook

from shapebias.common.errors import UserError
from shapebias.common.hashing import digest
from shapebias.evaluation.probes.cues.synthesis import check_levels
from shapebias.models import classifier
from shapebias.models.blocks import freeze_stages
from shapebias.models.given.row import GivenClassifier
from shapebias.models.given.sources import open_given
from shapebias.models.libraries import Timm
from shapebias.models.weight_files import read_state
from shapebias.spec.config.given import GivenRow
from shapebias.spec.frozen import Weights
from shapebias.spec.registry.engines import PARTS
from shapebias.spec.specs import OwnRegimeSpec
from shapebias.training.regimes.own import load_regime
from shapebias.training.regimes.regime import regime_class


def check(weights: Weights, image_size: int) -> None:
    """Raise a `UserError` if these weights cannot be loaded.

    For a classifier, also raise one if the network cannot train on images of this size.
    """
    spec, architecture, path = weights.spec, weights.spec.architecture, weights.path
    if weights.key.startswith(("models.", "judge.", "partner.")):
        state = read_state(path) if path else None
        model = classifier.pretrained(architecture, state, 2, 0, spec.config)
        classifier.check_runs(model, image_size)
    elif path:
        resolve_name(f"shapebias.style.{PARTS[architecture].load}")(path)


def check_stages(weights: Weights, size: int, regime: str, frozen: int) -> None:
    """Raise a `UserError` if a model does not suit the training settings.

    The network must have at least `frozen` stages (groups of layers) to freeze, and must work with
    the training method `regime`.
    """
    spec = weights.spec
    model = classifier.pretrained(spec.architecture, None, 2, 0, spec.config).resized(size)
    freeze_stages(model, frozen, size)
    regime_class(regime).check_model(model, size)


def check_given(given: GivenRow, classes: list[str] | None) -> None:
    """Check that a model that the user trained elsewhere can be loaded.

    If `classes` are known, the model must have an output for each. A model that is specified by its
    name is also downloaded here, since compute nodes may have no network.
    """
    if classes:
        GivenClassifier.open(given, classes, torch.device("cpu"))
    else:
        open_given(given, torch.device("cpu"))


def describe(given: GivenRow) -> dict[str, str]:
    """Return a user's model's architecture, and a digest of its weights and some outputs."""
    model = open_given(given, torch.device("cpu"))
    images = model.trial_images()
    called: dict[torch.nn.Module, None] = {}  # A plain function can hide any number of networks.
    with register_module_forward_pre_hook(lambda module, _: called.setdefault(module)):
        outputs = [f"{value:z.3g}" for value in model.logits(images).flatten().tolist()]
    tensors = {id(t): t for module in called for t in (*module.parameters(), *module.buffers())}
    weights = hashlib.sha256()
    for tensor in tensors.values():
        weights.update(tensor.detach().cpu().double().contiguous().numpy().tobytes())
    facts = digest(outputs, weights.hexdigest(), model.classes, model.preprocessing.lines())
    return {"architecture": model.architecture, "outputs": facts}


def main() -> int:
    """Run the checks of models and weights that are listed as JSON on stdin.

    Print the first error. If all checks pass, print what they found out about the models.
    """
    found: dict[str, str] = {}
    for trial in json.load(sys.stdin):
        try:
            found = _run(trial)
        except UserError as error:
            print(f"{trial['key']}: {error}")
            return 1
    print(json.dumps(found))
    return 0


def _run(trial: dict[str, Any]) -> dict[str, str]:
    if "describe" in trial:
        return describe(GivenRow.model_validate_json(trial["describe"]))
    if "as_trained" in trial:
        return {"network": Timm(trial["as_trained"]).as_trained(trial["classes"])}
    if "given" in trial:
        check_given(GivenRow.model_validate_json(trial["given"]), trial["classes"])
    elif "stages" in trial:
        check_stages(Weights.model_validate_json(trial["weights"]), trial["size"], *trial["stages"])
    elif "synthesis_network" in trial:
        check_levels(classifier.pretrained(trial["synthesis_network"], None, 2, 0))
    elif "regime" in trial:
        load_regime(OwnRegimeSpec(**trial["regime"]))
    else:
        check(Weights.model_validate_json(trial["weights"]), trial["size"])
    return {}
