"""A file of weights, opened as a torchvision or timm network."""

import contextlib
from dataclasses import replace
from pathlib import Path

import torch

from shapebias.common.errors import UserError
from shapebias.common.hardware.devices import channels_last
from shapebias.models import classifier
from shapebias.models.given.model import GivenModel
from shapebias.models.given.stated import Stated
from shapebias.models.libraries import Timm, Torchvision, library_of
from shapebias.models.preprocessing import GUESSED
from shapebias.models.published import default_weights
from shapebias.models.weight_files import MODEL_KEYS, Checkpoint, State, read_checkpoint, read_state
from shapebias.spec.config.given import Given
from shapebias.spec.registry.model_sources import SAVED_TAG

# timm loads the moving average of the weights if a checkpoint has one under the first two keys.
EMA_KEYS = ("state_dict_ema", "model_ema", "ema")


def open_checkpoint(given: Given, device: torch.device) -> GivenModel:
    assert given.path
    checkpoint = read_checkpoint(given.path, (*EMA_KEYS, *MODEL_KEYS))
    if checkpoint.key in EMA_KEYS:
        with contextlib.suppress(UserError):  # Some scripts average only part of the network.
            return _open(given, checkpoint, device)
        checkpoint = read_checkpoint(given.path, MODEL_KEYS)
    return _open(given, checkpoint, device)


def _open(given: Given, checkpoint: Checkpoint, device: torch.device) -> GivenModel:
    state, key, content = checkpoint
    stated = Stated(content)
    names = [given.architecture] if given.architecture else stated.architectures()
    architectures = [each for name in names for each in _variants(name)]
    if not architectures:
        if given.architecture:
            classifier.check_name(given.architecture)
        raise UserError(
            f"{given.model} does not say which network it is for. Give its architecture, as in "
            "`--architecture resnet18`."
        )
    network = _first_that_fits(architectures, state, given.size or (stated.shape() or [None])[0])
    channels_last(network, device)
    guess = replace(library_of(network.architecture).preprocessing(), assumed=GUESSED)
    _, first = classifier.first_convolution(network.net)
    if first and first.in_channels == 1:
        guess = guess.in_grey()
    average = ", which is their moving average (EMA)" if key in EMA_KEYS else ""
    return GivenModel(
        given.model,
        network.net,
        stated.applied_to(guess),
        stated.classes(len(network.head.state_dict()["weight"])),
        network.architecture,
        [f"Weights: those under `{key}`{average}"] if key else [],
    )


def open_published(given: Given, device: torch.device) -> GivenModel:
    classifier.check_name(given.model)
    return with_weights(given.model, default_weights(given.model, "MODEL"), device)


def with_weights(architecture: str, file: Path, device: torch.device) -> GivenModel:
    """Open a network with these weights and its published preprocessing."""
    net = classifier.with_own_head(architecture, read_state(file)).net
    channels_last(net, device)
    preprocessing = library_of(architecture).preprocessing()
    return GivenModel(architecture, net, preprocessing, None, architecture)


def _variants(name: str) -> list[str]:
    """Return the architectures that a name can mean. Both libraries have an `efficientnet_b0`."""
    found = [name] if name in Torchvision.names() else []
    tagged = (Timm.with_default_tag(name), name + SAVED_TAG)
    return found + [n for n in tagged if "." in n and n in library_of(n).names()][:1]


def _first_that_fits(names: list[str], state: State, size: int | None) -> classifier.Classifier:
    errors = []
    for name in names:
        try:
            return classifier.with_own_head(name, state, size)
        except UserError as error:
            errors.append(error)
    raise errors[0]
