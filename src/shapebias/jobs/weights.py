"""Putting weights into the cache, so that compute jobs need no network."""

import shutil
from pathlib import Path

import pooch

from shapebias.errors import UserError, first_line
from shapebias.hashing import file_digest
from shapebias.jobs import inputs
from shapebias.study import cache, catalogue
from shapebias.study.frozen import Study, Weights
from shapebias.study.tasks import Task
from shapebias.study.weights import identify_weights


def fetch_weights(_: Study, task: Task) -> None:
    inputs.fill(task, task.subject.title, lambda folder: obtain(task.subject, folder))


def default_weights(architecture: str, flag: str) -> Path:
    """Published weights outside any study, kept in the user's own cache."""
    if architecture == catalogue.COMPACT_DECODER:
        return catalogue.SHIPPED_DECODER
    weights = identify_weights(architecture, None, flag)
    entry = Path(pooch.os_cache("shapebias"), "fetch_weights", weights.spec.digest)
    cache.fill(entry, {"title": weights.title}, lambda folder: obtain(weights, folder))
    return inputs.weights_file(entry)


def obtain(weights: Weights, folder: Path) -> None:
    architecture = weights.spec.architecture
    shipped = catalogue.SHIPPED_DECODER if architecture == catalogue.COMPACT_DECODER else None
    if source := weights.path or shipped:
        suffix = ".safetensors" if source.suffix == ".safetensors" else ".pth"
        copy = shutil.copyfile(source, folder / f"weights{suffix}")
        if f"sha256:{file_digest(copy)}" != weights.spec.source:
            raise UserError(f"{source} has changed since the study started. Run it again.")
        return
    try:
        _download(architecture, folder)
    except Exception as error:  # each client has errors of its own
        raise UserError(
            f"Cannot download the weights of {architecture}: {first_line(error)}\n"
            f"Fetch {_address(architecture)} and set `{weights.key}` to that file."
        ) from error


def _download(architecture: str, folder: Path) -> None:
    if architecture in catalogue.PUBLISHED_WEIGHTS:
        url, sha256 = catalogue.PUBLISHED_WEIGHTS[architecture]
        pooch.retrieve(url, sha256, "weights.pth", folder)
        return
    from safetensors.torch import save_file

    from shapebias.training.models import published_state

    state = {
        key: value.contiguous().clone() for key, value in published_state(architecture).items()
    }
    save_file(state, folder / "weights.safetensors")


def _address(architecture: str) -> str:
    if architecture in catalogue.PUBLISHED_WEIGHTS:
        return catalogue.PUBLISHED_WEIGHTS[architecture][0]
    if catalogue.is_timm(architecture):
        return f"model.safetensors from https://huggingface.co/timm/{architecture}"
    from torchvision.models import get_model_weights

    return str(get_model_weights(architecture)[catalogue.TORCHVISION_WEIGHTS].url)
