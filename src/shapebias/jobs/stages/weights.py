"""The job that puts pretrained weights into the cache, so that other jobs need no network."""

import shutil
from pathlib import Path

from shapebias.common.errors import UserError
from shapebias.common.hashing import file_digest
from shapebias.jobs import inputs
from shapebias.spec.registry.engines import shipped_file
from shapebias.study.stages.data import FetchWeights


def fetch_weights(task: FetchWeights) -> None:
    weights = task.weights

    def make(folder: Path) -> None:
        if source := weights.path or shipped_file(weights.spec.architecture):
            suffix = ".safetensors" if source.suffix == ".safetensors" else ".pth"
            copy = shutil.copyfile(source, folder / f"weights{suffix}")
            if f"sha256:{file_digest(copy)}" != weights.spec.source:
                raise UserError(f"{source} has changed since the study started. Rerun the study.")
        else:
            # This import loads PyTorch, which copying a local file does not need.
            from shapebias.models.published import download

            download(weights, folder)

    inputs.fill(task, weights.title, make)
