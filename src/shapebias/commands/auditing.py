"""This module holds the command `shapebias audit` and the Python function `shapebias.audit`."""

import json
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shapebias.commands import outputs
from shapebias.commands.images import Device, Overwrite
from shapebias.common.errors import UserError
from shapebias.common.files import write_json, write_text
from shapebias.data.io.trees import open_tree
from shapebias.spec.config.given import Given, InputOptions
from shapebias.spec.config.sections import Model
from shapebias.spec.config.validation import validate_section
from shapebias.spec.frozen import published_weights
from shapebias.spec.registry.judges import JUDGE, JUDGE_SIZE, PARTNER, choose
from shapebias.study.inputs.trained_on import run_folder, seen_by, trained_on

if TYPE_CHECKING:
    import torch

    from shapebias.evaluation.audit import Audit
    from shapebias.evaluation.probes.cues.judge import Judge

FramingName = StrEnum("FramingName", ["squash", "crop"])
PerChannel = Annotated[
    tuple[float, float, float] | None,
    typer.Option(help="Normalisation of the R, G and B inputs, on a scale of 0..1."),
]
DEFAULT_IMAGES = 500


def open_judge(
    under_test: Sequence[str],
    device: "torch.device",
    judge_weights: Path | None = None,
    partner_weights: Path | None = None,
) -> "Judge":
    """Open the two networks that synthesise textures, from the user's files or a download."""
    from shapebias.evaluation.probes.cues.judge import Judge
    from shapebias.models.published import default_weights

    files = {"--judge-weights": judge_weights, "--partner-weights": partner_weights}
    names = choose(under_test, *(Model(weights=file) for file in files.values()))
    networks = [
        (published_weights(name, flag).spec, file or default_weights(name, flag))
        for name, (flag, file) in zip(names, files.items(), strict=True)
    ]
    return Judge.load(networks, JUDGE_SIZE, device)


def audit_command(
    model: Annotated[
        str,
        typer.Argument(
            help="The model: a run's folder, a checkpoint, an ONNX file, or the name or folder "
            "of a torchvision, timm or transformers model."
        ),
    ],
    data: Annotated[Path, typer.Argument(help="Labelled images, unseen by the model.")],
    architecture: Annotated[
        str | None, typer.Option(help="The architecture of a checkpoint, such as resnet18.")
    ] = None,
    classes: Annotated[
        Path | None,
        typer.Option(help="A text file with the class of each output, one on each line."),
    ] = None,
    size: Annotated[int | None, typer.Option(help="The model's input size in pixels.")] = None,
    framing: Annotated[
        FramingName | None,
        typer.Option(
            help="squash resizes the whole image to a square. crop resizes the shorter side to "
            "256/224 of the size, and takes the centre."
        ),
    ] = None,
    mean: PerChannel = None,
    std: PerChannel = None,
    images: Annotated[
        int, typer.Option(min=2, help="The most images to use for the cue tests.")
    ] = DEFAULT_IMAGES,
    out: Annotated[
        Path, typer.Option(file_okay=False, help="The folder for report.html and audit.json.")
    ] = Path("audit"),
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
    judge_weights: Annotated[
        Path | None,
        typer.Option(help=f"Local weights for {JUDGE}, which checks the cues."),
    ] = None,
    partner_weights: Annotated[
        Path | None,
        typer.Option(help=f"Local weights for {PARTNER}, used in texture synthesis."),
    ] = None,
    overwrite: Overwrite = False,
    device: Device = Device.auto,
) -> None:
    """Measure whether a trained classifier relies on shape, texture or colour."""
    keys = {
        "architecture": architecture,
        "classes": classes,
        "size": size,
        "mean": mean,
        "std": std,
    }
    given = validate_section(Given, keys | {"model": model, "framing": framing and framing.value})
    tree = open_tree(data)
    identity = outputs.identity_of(model, run_folder(given.path) or given.path, data)
    files = (out / "audit.json", out / "report.html")
    outputs.check_own(() if overwrite else files, identity, "--out")
    out.mkdir(parents=True, exist_ok=True)

    from shapebias.common.hardware.devices import choose_device
    from shapebias.evaluation.audit import run_audit
    from shapebias.evaluation.probes.cues.verdict import Limit
    from shapebias.models.given.classes import read_class_file
    from shapebias.models.given.sources import open_given
    from shapebias.report.pages.audit_page import audit_page, audit_text

    chosen, listed = (
        choose_device(device),
        read_class_file(given.classes) if given.classes else None,
    )
    opened = open_given(given, chosen)
    judge = open_judge([opened.architecture], chosen, judge_weights, partner_weights)
    limit, seen = Limit("--images", images), seen_by(given.path)
    result = run_audit(opened, listed, tree, judge, limit, chosen, seen)
    outputs.check_own(() if overwrite else files, identity, "--out")
    values = result.as_json() | {"identity": identity}
    write_json(out / "audit.json", values)
    write_text(out / "report.html", audit_page(result, identity))
    print(f"Wrote {out / 'report.html'}", file=sys.stderr)
    print(audit_text(result), file=sys.stderr if as_json else sys.stdout)
    if as_json:
        print(json.dumps(values, indent=2))


def audit(
    model: Callable[[Any], Any],
    data: str | os.PathLike[str],
    classes: Sequence[str] | None = None,
    size: int | None = None,
    images: int | None = None,
    *,
    framing: str | None = None,
) -> "Audit":
    """Measure whether a classifier relies on shape, texture or colour.

    `model` takes RGB floats in 0..1, of shape (N, 3, size, size), and returns logits. `data` is a
    folder or archive of labelled images, of which at most `images` are used for the cue tests.
    `classes` lists the class of each output, and defaults to the sorted class names. The result's
    attributes are the keys that `shapebias audit --json` prints.

    Images are resized to 224 px without cropping, unless you give `size` or `framing`. A model from
    `shapebias.load` gets the preprocessing of its own run, and is not scored on the images that it
    was trained on.
    """
    import torch

    from shapebias.common.hardware.denormals import without_denormals
    from shapebias.data.transforms.framing import Framing
    from shapebias.evaluation.audit import run_audit
    from shapebias.evaluation.probes.cues.verdict import Limit
    from shapebias.models.given.model import (
        GivenModel,
        architecture_of,
        evaluation_mode,
    )
    from shapebias.models.preprocessing import UNSCALED, Preprocessing
    from shapebias.models.trained import TrainedModel

    name = getattr(model, "__name__", type(model).__name__)
    options = validate_section(InputOptions, {"size": size, "framing": framing})
    if not callable(model) or isinstance(classes, str) or (images is not None and images < 2):
        raise UserError("`model` must be callable, `classes` a list, and `images` at least 2.")
    parameters = model.parameters() if isinstance(model, torch.nn.Module) else iter(())
    device = next(parameters, torch.empty(0)).device
    preprocessing, seen = Preprocessing(Framing(224, None, "bilinear"), UNSCALED), None
    architecture = architecture_of(model)
    if isinstance(model, TrainedModel):  # Such a model normalises its own input.
        name, architecture = str(model.folder), model.spec.model.architecture
        preprocessing = replace(model.preprocessing, normalisation=UNSCALED)
        seen = trained_on(model.folder)
    stated = getattr(model, "classes", None)
    given = GivenModel(name, model, preprocessing.with_options(options), stated, architecture)
    tree, limit = open_tree(Path(data).expanduser()), Limit("`images`", images or DEFAULT_IMAGES)
    with (
        torch.inference_mode(False),  # Texture synthesis needs gradients.
        evaluation_mode(model),
        without_denormals(model) if device.type == "cpu" else nullcontext(model) as network,
    ):
        judge, given = open_judge([given.architecture], device), replace(given, network=network)
        return run_audit(given, classes, tree, judge, limit, device, seen)
