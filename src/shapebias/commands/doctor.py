"""This module defines `shapebias doctor`, which checks a machine and times its training."""

import json
import tempfile
from pathlib import Path
from typing import Annotated, Any

import typer

from shapebias.commands.images import Device
from shapebias.commands.overviews import Directory, Json
from shapebias.common.files import write_json
from shapebias.spec import paths, records

# Each trial gives the model, image size, batch size and batches per epoch. It takes about a minute.
TRIALS = {"cuda": ("resnet34", 224, 64, 24), "cpu": ("resnet18", 96, 16, 4)}


def doctor(
    device: Device = Device.auto,
    bfloat16: Annotated[bool, typer.Option("--bfloat16", help="Train in bfloat16.")] = False,
    directory: Directory = Path(),
    as_json: Json = False,
) -> None:
    """Check this machine's GPU driver, PyTorch and optimised code paths, and time its training.

    `shapebias plan` then uses the measured speed. Add --bfloat16 if your study's train.precision is
    bfloat16.

    On a cluster, run it on a GPU node: srun --gpus=1 -c 8 --mem=16G shapebias doctor
    """
    from shapebias.common.hardware.builds import describe_build
    from shapebias.common.hardware.devices import choose_device
    from shapebias.training.checkup import checkup, trial_spec

    chosen, precision = choose_device(device), "bfloat16" if bfloat16 else "float32"
    architecture, size, batch_size, batches = TRIALS[chosen.type]
    spec = trial_spec(architecture, size, batch_size, precision)
    with tempfile.TemporaryDirectory() as scratch:
        found = {"build": describe_build(), **checkup(spec, batches, chosen, Path(scratch))}
    write_json(directory / paths.CHECKUP, {"format": records.RECORD_FORMAT, **found})
    print(json.dumps(found, indent=2) if as_json else _text(found))
    raise typer.Exit(any(found["faults"].values()))


def _text(found: dict[str, Any]) -> str:
    ours, limit = found["images_per_second"], found["limit"]
    lines = [found["build"], f"Device: {found['device']}", ""]
    for name, problem in found["faults"].items():
        lines.append(f"FAILED  {name}: {problem}" if problem else f"ok      {name}")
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
    if any(found["faults"].values()):
        lines.append("Studies replace a failed path with slower code. Results are unaffected.")
    return "\n".join([*lines, f"`shapebias plan` now uses these figures, from {paths.CHECKUP}."])
