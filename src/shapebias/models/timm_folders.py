"""Models that timm saved in a folder or on the Hugging Face hub."""

import contextlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from shapebias.common.errors import UserError, first_line
from shapebias.common.files import read_json
from shapebias.models.hub import check_answers
from shapebias.spec.specs import TimmConfig

WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")


class Saved(NamedTuple):
    architecture: str
    tag: str  # of the published weights that the model holds, or was fine-tuned from
    classes: int | None
    config: TimmConfig
    weights: Path


def find_saved(place: str) -> Saved:
    """Describe the model at `local-dir:FOLDER` or `hf-hub:OWNER/NAME`."""
    kind, _, name = place.partition(":")
    folder = Path(name).expanduser() if kind == "local-dir" else download(name)
    weights = next((folder / file for file in WEIGHT_FILES if (folder / file).exists()), None)
    saved = read_json(folder / "config.json") if (folder / "config.json").exists() else {}
    inputs = saved.get("pretrained_cfg", saved)  # Older config files have no such section.
    if not (weights and "architecture" in saved and {"mean", "std"} <= inputs.keys()):
        raise UserError(f"{place} should hold timm's config.json and {WEIGHT_FILES[0]}.")
    size = {"img_size": inputs["input_size"][1:]} if inputs.get("fixed_input_size") else {}
    arguments = json.dumps(size | saved.get("model_args", {}), sort_keys=True)
    config = TimmConfig(mean=inputs["mean"], std=inputs["std"], arguments=arguments)
    return Saved(
        saved["architecture"], inputs.get("tag", ""), saved.get("num_classes"), config, weights
    )


def download(name: str, config: str = "config.json", weights: Sequence[str] = WEIGHT_FILES) -> Path:
    """Return a hub model's local folder. It is never updated, as that would repeat every run."""
    import huggingface_hub as hub

    repository, _, revision = name.partition("@")

    def fetch(*files: str) -> str:
        """Return the path of the first of these files that the repository has."""
        options: dict[str, Any] = {"repo_id": repository, "revision": revision or None}
        for file in files:
            path = hub.try_to_load_from_cache(filename=file, **options)
            if isinstance(path, str):
                return path
        check_answers(repository)
        for file in files[:-1]:
            with contextlib.suppress(hub.errors.EntryNotFoundError):
                return str(hub.hf_hub_download(filename=file, **options))
        return str(hub.hf_hub_download(filename=files[-1], **options))

    try:
        fetch(config)
        return Path(fetch(*weights)).parent
    except Exception as error:  # The hub's client raises its own types of error.
        cause = error if isinstance(error, UserError) else first_line(error)
        raise UserError(
            f"Cannot download {name}: {cause}\n"
            "Download the model's folder by hand, and refer to it as `local-dir:FOLDER`."
        ) from error
