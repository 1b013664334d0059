"""The trials of a study's weights, models and regimes, which find errors before any job starts.

The driver runs them in a subprocess, so that it never has to import torch itself.
"""

import hashlib
import json
import pickle
import sys
from pkgutil import resolve_name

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


def check_weights(weights: Weights, image_size: int) -> None:
    """Load some weights, and check that a classifier can train on images of this size."""
    spec, architecture, path = weights.spec, weights.spec.architecture, weights.path
    if weights.key.startswith(("models.", "judge.", "partner.")):
        state = read_state(path) if path else None
        model = classifier.pretrained(architecture, state, 2, None, spec.config)
        classifier.check_runs(model, image_size)
    elif path:
        resolve_name(f"shapebias.style.{PARTS[architecture].load}")(path)


def check_stages(weights: Weights, size: int, regime: str, frozen: int) -> None:
    """Check that a network has `frozen` stages to freeze, and suits the regime."""
    spec = weights.spec
    model = classifier.pretrained(spec.architecture, None, 2, 0, spec.config).resized(size)
    freeze_stages(model, frozen, size)
    regime_class(regime).check_model(model, size)


def check_synthesis(architecture: str) -> None:
    check_levels(classifier.pretrained(architecture, None, 2, 0))


def check_regime(spec: OwnRegimeSpec) -> None:
    load_regime(spec)


def check_given(given: GivenRow, classes: list[str] | None) -> None:
    """Open a given model. That also downloads it, since compute nodes may have no network."""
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


def as_trained(name: str, classes: int | None) -> dict[str, str]:
    return {"network": Timm(name).as_trained(classes)}


def main() -> int:
    """Run the trials that are pickled on stdin, and print the first error or the last result."""
    found = None
    for key, function, *arguments in pickle.load(sys.stdin.buffer):
        try:
            found = globals()[function](*arguments)
        except UserError as error:
            print(f"{key}: {error}")
            return 1
    print(json.dumps(found or {}))
    return 0
