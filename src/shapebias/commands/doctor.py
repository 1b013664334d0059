"""`shapebias doctor`, which checks a machine and times its training."""

import contextlib
import json
import tempfile
from pathlib import Path
from typing import Annotated, Any

import typer

from shapebias.commands.images import Device
from shapebias.commands.overviews import Directory, Files, Json, read_config
from shapebias.commands.starting import STUDY_FILE
from shapebias.common.errors import UserError
from shapebias.common.files import write_json
from shapebias.driver import launch
from shapebias.spec import paths, records
from shapebias.spec.specs import NetworkSpec
from shapebias.study.grid import trained_networks
from shapebias.study.inputs.identify import identify_model

# Each trial gives the model, image size, batch size and batches per epoch. It takes about a minute.
TRIALS = {"cuda": ("resnet34", 224, 64, 24), "cpu": ("resnet18", 96, 16, 4)}
CONTIGUOUS = "right only in contiguous memory, which a study will therefore use"


def doctor(
    device: Device = Device.auto,
    bfloat16: Annotated[bool, typer.Option("--bfloat16", help="Train in bfloat16.")] = False,
    files: Files = None,
    directory: Directory = Path(),
    as_json: Json = False,
) -> None:
    """Check this machine's GPU driver, PyTorch and optimised code paths, and time its training.

    In a study's folder, it also compares the loss and gradients of that study's networks with the
    CPU's. `shapebias plan` then uses a GPU's speed. Add --bfloat16 if your study's
    train.precision is bfloat16.

    On a cluster, run it on a GPU node: srun --gpus=1 -c 8 --mem=16G shapebias doctor
    """
    from shapebias.common.hardware.builds import describe_build
    from shapebias.common.hardware.devices import choose_device
    from shapebias.training.checkup import checkup, trial_spec
    from shapebias.training.gradient_check import needs_contiguous

    chosen, precision = choose_device(device), "bfloat16" if bfloat16 else "float32"
    architecture, size, batch_size, batches = TRIALS[chosen.type]
    spec = trial_spec(architecture, size, batch_size, precision)
    with tempfile.TemporaryDirectory() as scratch:
        found = {"build": describe_build(), **checkup(spec, batches, chosen, Path(scratch))}
    found["networks"] = {}
    with contextlib.chdir(directory):
        for network in _networks(files):
            name = f"{network.architecture} at {network.size} px"
            try:
                found["networks"][name] = CONTIGUOUS if needs_contiguous(network, chosen) else ""
            except UserError as error:
                found["networks"][name] = str(error)
    write_json(directory / paths.CHECKUP, {"format": records.RECORD_FORMAT, **found})
    print(json.dumps(found, indent=2) if as_json else _text(found))
    is_wrong = set(found["networks"].values()) - {"", CONTIGUOUS}
    raise typer.Exit(bool(is_wrong or any(found["faults"].values())))


def _networks(files: list[Path] | None) -> list[NetworkSpec]:
    if files or STUDY_FILE.exists():
        config = read_config(files)
        models = {name: identify_model(config, name) for name in config.all_models}
        return trained_networks(config, models)
    study = launch.last_study() if launch.LAST_STARTED.exists() else None
    return trained_networks(study.config, study.models) if study else []


def _text(found: dict[str, Any]) -> str:
    ours, limit = found["images_per_second"], found["limit"]
    lines = [found["build"], f"Device: {found['device']}", ""]
    for name, problem in found["faults"].items():
        lines.append(f"FAILED  {name}: {problem}" if problem else f"ok      {name}")
    for name, problem in found["networks"].items():
        state = "ok" if problem in ("", CONTIGUOUS) else "FAILED"
        line = f"{state:8}loss and gradients of {name}"
        lines.append(f"{line}: {problem}" if problem else line)
    lines += [
        "",
        f"{found['model']} at {found['size']} px in {found['precision']}, in images per second:",
        f"{ours:9,.0f}  epochs with validation ({ours / limit:.0%} of the limit)",
        f"{limit:9,.0f}  training steps only, which is this device's limit",
    ]
    if found["device"] == "cpu":
        lines.append("There is no GPU here, so CUDA graphs were not tested.")
    else:
        lines.append(f"{found['plain']:9,.0f}  epochs without the optimised code paths")
        lines.append(f"`shapebias plan` now uses these figures, from {paths.CHECKUP}.")
    if any(found["faults"].values()):
        lines.append("Studies replace a failed path with slower code. Results are unaffected.")
    return "\n".join(lines)
