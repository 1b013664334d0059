"""Downloads the published weights of classifiers and engines."""

import os
import shutil
from pathlib import Path

import platformdirs
from safetensors.torch import save_file

from shapebias.common import cache
from shapebias.common.errors import UserError
from shapebias.common.fetching import cause_of, fetch_url
from shapebias.models import clip
from shapebias.models.libraries import Timm, library_of
from shapebias.spec.frozen import Weights, published_weights
from shapebias.spec.registry.engines import published_part, shipped_file
from shapebias.spec.registry.model_sources import OPEN_CLIP


def default_weights(architecture: str, flag: str) -> Path:
    """Return published weights for use outside a study. An error says to pass a file in `flag`."""
    if shipped := shipped_file(architecture):
        return shipped
    weights = published_weights(architecture, flag)
    entry = Path(platformdirs.user_cache_dir("shapebias"), "fetch_weights", weights.spec.digest)

    def make(folder: Path) -> None:
        # Jobs set this variable. Only timm's weights can then still come from the hub's cache.
        if os.environ.get("HF_HUB_OFFLINE") == "1" and "." not in architecture:
            raise UserError(f"{architecture} has not been downloaded, and HF_HUB_OFFLINE is set.")
        download(weights, folder)

    cache.fill(entry, {"title": weights.title}, make)
    return next(entry.glob("weights.*"))


def download(weights: Weights, folder: Path) -> None:
    """Download published weights into `folder`, or tell the user how to fetch them by hand."""
    architecture = weights.spec.architecture
    part, library = published_part(architecture), library_of(architecture)
    try:
        if part:
            fetched = fetch_url(str(part.url), part.sha256, folder / cache.UNFINISHED)
            fetched.rename(folder / "weights.pth")
        elif weights.spec.source == OPEN_CLIP:
            downloaded = clip.download_clip(Timm(architecture).repository())
            for name in (clip.CONFIG, clip.WEIGHTS):
                shutil.copyfile(downloaded / name, folder / name)
        else:
            state = {key: value.contiguous().clone() for key, value in library.download().items()}
            save_file(state, folder / "weights.safetensors")
    except Exception as error:  # Each download client raises its own types of error.
        raise UserError(
            f"Cannot download the weights of {architecture}: {cause_of(error)}\n"
            f"Fetch {part.url if part else library.address()} and set `{weights.key}` to that file."
        ) from error
