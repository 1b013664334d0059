"""The command `shapebias audit`, and the Python function of that name."""

import json
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shapebias.commands import outputs
from shapebias.commands.images import (
    Device,
    MaxRejected,
    Overwrite,
    Pages,
    Skip,
    ValueRange,
    WhiteLevel,
    reading_keys,
)
from shapebias.common.errors import UserError
from shapebias.common.files import write_json, write_text
from shapebias.common.spreadsheets import as_csv
from shapebias.data.io.opening import open_tree
from shapebias.spec.config.datasets import ImageKeys
from shapebias.spec.config.given import Given, InputOptions
from shapebias.spec.config.validation import validate_section
from shapebias.spec.registry.judges import JUDGE, PARTNER
from shapebias.study.inputs.trained_on import run_folder, seen_by

if TYPE_CHECKING:
    import torch

    from shapebias.evaluation.audit.result import Audit
    from shapebias.evaluation.audit.run import Audited

FramingName = StrEnum("FramingName", ["squash", "crop", "center"])
ChannelsName = StrEnum("ChannelsName", ["rgb", "bgr", "grey"])
PerChannel = Annotated[
    tuple[float, float, float] | None,
    typer.Option(help="Normalisation of the three input channels, on a scale of 0..1."),
]
DEFAULT_IMAGES = 500
# With this many independent conflicts, the shape bias has a 95% interval of at most 20 points.
DEFAULT_CONFLICTS = 96
FOR_A_FURTHER_MODEL = (
    "Flags are for the first model. Put this model first, or give it as `file.py:function`."
)


def audit_command(
    model: Annotated[
        str,
        typer.Argument(
            help="A run's folder, an exported folder, a checkpoint, an ONNX file, the name or "
            "folder of a torchvision, timm, transformers or CLIP model, or file.py:function."
        ),
    ],
    data: Annotated[Path, typer.Argument(help="Labelled images, unseen by the model.")],
    more: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")] = None,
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
            "256/224 of the size, and takes the centre. center does so without that margin."
        ),
    ] = None,
    mean: PerChannel = None,
    std: PerChannel = None,
    channels: Annotated[
        ChannelsName | None, typer.Option(help="The model's input channels.")
    ] = None,
    against: Annotated[
        list[str] | None,
        typer.Option(metavar="MODEL...", help="Further models to compare on the same images."),
    ] = None,
    shifted: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FOLDER",
            help="Images from another site, best with labels, to test why the model fails there. "
            "Repeatable.",
        ),
    ] = None,
    conflicts: Annotated[
        int, typer.Option(min=2, help="The most cue conflicts. More give a narrower interval.")
    ] = DEFAULT_CONFLICTS,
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
    pages: Pages = None,
    value_range: ValueRange = None,
    white_level: WhiteLevel = None,
    skip: Skip = None,
    rename: Annotated[
        list[str] | None,
        typer.Option(metavar="OLD=NEW", help="A new name for a class. Repeatable."),
    ] = None,
    max_rejected: MaxRejected = None,
    duplicates: Annotated[
        bool, typer.Option(help="Whether to search for copies and video frames by their likeness.")
    ] = True,
    overwrite: Overwrite = False,
    device: Device = Device.auto,
) -> None:
    """Measure whether a trained classifier relies on shape, texture, colour or the background."""
    if more and not against:
        raise UserError(
            f"Give one model and one folder of images, or put --against before {more[0]}."
        )
    keys = {"model": model, "architecture": architecture, "classes": classes, "size": size}
    keys |= {"framing": framing and framing.value, "channels": channels and channels.value}
    first = validate_section(Given, keys | {"mean": mean, "std": std})
    names = [*(against or ()), *(more or ())]
    others = [validate_section(Given, {"model": name}) for name in names]
    tree = open_tree(data)
    scale = {"value_range": value_range, "white_level": white_level}
    reading = reading_keys(
        pages, rename, skip=skip, max_rejected=max_rejected, duplicates=duplicates, **scale
    )
    shifted_trees = [open_tree(path) for path in dict.fromkeys(shifted or ())]
    identity = outputs.identity_of(model, run_folder(first.path) or first.path, data)
    results, page = out / "audit.json", out / "report.html"
    outputs.check_own(() if overwrite else (results, page), identity, "--out")
    out.mkdir(parents=True, exist_ok=True)

    from shapebias.common.hardware.devices import choose_device
    from shapebias.evaluation.assumptions import WrongAssumption, as_flags
    from shapebias.evaluation.audit.conflict_cache import SynthesisNetworks
    from shapebias.evaluation.audit.run import run_audit
    from shapebias.evaluation.probes.cues.verdict import Limit
    from shapebias.report.pages.audit_page import audit_page
    from shapebias.report.text.audit_text import new_lines

    chosen = choose_device(device)
    models = _open_all(first, others, chosen)
    under_test = [each.model.architecture for each in models]
    networks = SynthesisNetworks(under_test, (judge_weights, partner_weights))
    limit = Limit("--images", images, ("--conflicts", conflicts))
    printed: set[str] = set()
    try:
        for result in run_audit(models, tree, networks, limit, chosen, reading, shifted_trees):
            lines = new_lines(result, printed)
            print(*lines, sep="\n", file=sys.stderr if as_json else sys.stdout, flush=True)
            if result.reliance:
                outputs.check_own(() if overwrite else (results, page), identity, "--out")
                results.unlink(missing_ok=True)  # It must not outlive the page that it went with.
                write_text(page, audit_page(result, identity))
    except WrongAssumption as wrong:
        error = wrong.explained(partial(as_flags, out))
        is_first = wrong.title == models[0].model.title
        raise UserError(error if is_first else f"{error}\n{FOR_A_FURTHER_MODEL}") from None
    values = result.as_json() | {"identity": identity}
    write_json(results, values)
    if result.rejected:
        write_text(out / "rejected.csv", as_csv(("path", "reason"), result.rejected.items()))
    print(f"Wrote {page}", file=sys.stderr)
    if as_json:
        print(json.dumps(values, indent=2))


def _open_all(first: Given, others: Sequence[Given], device: "torch.device") -> list["Audited"]:
    """Open the models to audit.

    The flags describe the first. If that is a checkpoint or an ONNX file, they also apply to
    further files of its kind, for any setting that such a file does not state.
    """
    from shapebias.evaluation.audit.run import Audited
    from shapebias.models.given.checkpoints import open_checkpoint
    from shapebias.models.given.classes import read_class_file
    from shapebias.models.given.onnx_files import open_onnx
    from shapebias.models.given.sources import open_given, opener_of

    listed = read_class_file(first.classes) if first.classes else None
    models = [Audited(open_given(first, device), listed, seen_by(first.path))]
    for given in others:
        try:
            model = open_given(given, device)
        except UserError:
            if not (first.architecture and opener_of(given) is open_checkpoint):
                raise
            named = given.model_copy(update={"architecture": first.architecture})
            model = open_given(named, device)
        opener = opener_of(given)
        shares_flags = opener is opener_of(first) and opener in (open_checkpoint, open_onnx)
        if shares_flags:
            model = replace(model, preprocessing=model.preprocessing.where_assumed(first))
        own_list = listed if shares_flags and not model.classes else None
        models.append(Audited(model, own_list, seen_by(given.path)))
    return models


def audit(
    model: Callable[[Any], Any],
    data: str | os.PathLike[str],
    classes: Sequence[str] | None = None,
    size: int | None = None,
    images: int | None = None,
    *,
    shifted: str | os.PathLike[str] | None = None,
    conflicts: int = DEFAULT_CONFLICTS,
    device: "str | torch.device | None" = None,
    framing: str | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    channels: str | None = None,
    pages: Sequence[int] = (),
    value_range: tuple[float, float] | None = None,
    white_level: int | None = None,
    skip: Sequence[str] = (),
    rename: dict[str, str] | None = None,
    max_rejected: float | None = None,
    duplicates: bool = True,
) -> "Audit":
    """Measure whether a classifier relies on shape, texture, colour or the background.

    `model` takes RGB floats in 0..1, of shape (N, 3, size, size), and returns logits. `data` is a
    folder or archive of labelled images. At most `images` of them are edited to test each cue.
    `classes` holds the class name of each output, and defaults to the sorted class names.
    `shifted` holds images from another site, to test why the model fails there. The result has the
    keys of the command's JSON as attributes.

    Images are resized to 224 x 224 px, unless you give `size` or `framing` (whether to squash or
    crop them). A model from `load` gets the preprocessing of its training, and is not scored on the
    images that it has seen. The arguments from `pages` on are as in a study file.

    The audit computes on `device`, which by default is where the model's parameters are. The model
    itself is never moved. A plain function gets its images on `device`.
    """
    import torch

    from shapebias.common.hardware.denormals import without_denormals
    from shapebias.evaluation.assumptions import WrongAssumption
    from shapebias.evaluation.audit.conflict_cache import SynthesisNetworks
    from shapebias.evaluation.audit.run import Audited, run_audit
    from shapebias.evaluation.probes.cues.verdict import Limit
    from shapebias.models.given.functions import of_callable
    from shapebias.models.trained import TrainedModel

    keys = {"size": size, "framing": framing, "mean": mean, "std": std, "channels": channels}
    options = validate_section(InputOptions, keys)
    reading = validate_section(
        ImageKeys,
        {"pages": pages, "value_range": value_range, "white_level": white_level, "skip": skip}
        | {"rename": rename or {}, "max_rejected": max_rejected, "duplicates": duplicates},
    )
    if not callable(model) or isinstance(classes, str) or min(images or 2, conflicts) < 2:
        raise UserError(
            "`model` must be callable, `classes` a list, and `images` and `conflicts` at least 2."
        )
    folder = model.folder if isinstance(model, TrainedModel) else None
    name = getattr(model, "__name__", type(model).__name__)
    given = of_callable(str(folder or name), model)
    parameters = model.parameters() if isinstance(model, torch.nn.Module) else iter(())
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    chosen = torch.device(device or next(parameters, torch.empty(0)).device)
    tree, networks = open_tree(Path(data).expanduser()), SynthesisNetworks([given.architecture])
    others = [open_tree(Path(shifted).expanduser())] if shifted else []
    limit = Limit("`images`", images or DEFAULT_IMAGES, ("`conflicts`", conflicts))
    on_thread = without_denormals if chosen.type == "cpu" else nullcontext
    # Synthesising conflicts needs gradients, which inference mode forbids.
    with torch.inference_mode(False), on_thread(given.network) as network:
        preprocessing = given.preprocessing.with_options(options)
        given = replace(given, network=network, preprocessing=preprocessing)
        try:
            models = [Audited(given, classes, seen_by(folder))]
            *_, result = run_audit(models, tree, networks, limit, chosen, reading, others)
        except WrongAssumption as wrong:
            raise wrong.explained(lambda o: ", ".join(f"{k}={v!r}" for k, v in o.items())) from None
    return result
