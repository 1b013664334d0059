"""The commands that work on folders of images, outside any study."""

import json
import re
import sys
from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from shapebias.commands import outputs
from shapebias.common.errors import UserError
from shapebias.data.io.opening import open_tree
from shapebias.data.sets.reading import read_set
from shapebias.spec.config.datasets import ImageKeys
from shapebias.spec.config.validation import validate_section
from shapebias.spec.registry.engines import ENGINES, PAPERS_ENGINE
from shapebias.spec.specs import PLAIN

EngineName = StrEnum("EngineName", list(ENGINES))  # type: ignore[misc]
PAPERS = EngineName(PAPERS_ENGINE)
Format = StrEnum("Format", ["png", "jpeg"])
Split = StrEnum("Split", ["auto", "plain", "grouped", "video", "official"])
Precision = StrEnum("Precision", ["float32", "bfloat16"])
Device = StrEnum("Device", ["auto", "cpu", "cuda"])
Styles = Annotated[Path, typer.Option(help="A folder or archive of paintings.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace files that exist.")]
WeightsFile = Annotated[Path | None, typer.Option(help="Use this local weights file.")]
Pages = Annotated[
    str | None,
    typer.Option(help="The pages of a stack to read, counted from 1, such as 2 or 1,2,4."),
]
ValueRange = Annotated[
    tuple[float, float] | None,
    typer.Option(help="The values of black and white in float, signed and DICOM images."),
]
WhiteLevel = Annotated[int | None, typer.Option(help="The value of white in 16-bit images.")]
Skip = Annotated[
    list[str] | None, typer.Option(help="A folder or a pattern of files to leave out. Repeatable.")
]
MaxRejected = Annotated[
    float | None, typer.Option(help="The share of images that may be unreadable.")
]


def reading_keys(pages: str | None, rename: list[str] | None = None, **more: object) -> ImageKeys:
    """Check the flags that say how to read images, by the rules for the keys of a study file."""
    pairs = [entry.split("=", 1) for entry in rename or ()]
    if any(len(pair) < 2 for pair in pairs):
        raise UserError("Write --rename OLD=NEW, once for each class.")
    keys = {"pages": re.findall(r"[^\s,\[\]]+", pages or ""), "rename": dict(pairs), **more}
    return validate_section(ImageKeys, {key: v for key, v in keys.items() if v is not None})


def report_skipped(rejected: Mapping[Any, str]) -> None:
    for name, reason in rejected.items():
        print(f"skipped {name}: {reason}", file=sys.stderr)


def stylize(
    source: Path,
    destination: Path,
    styles: Styles,
    engine: EngineName = PAPERS,
    encoder: WeightsFile = None,
    decoder: WeightsFile = None,
    size: Annotated[int, typer.Option(min=32, help="Side of the square output, in px.")] = 224,
    keep_size: Annotated[
        bool, typer.Option("--keep-size", help="Keep each image's size, and do not crop it.")
    ] = False,
    alpha: Annotated[float, typer.Option(min=0, max=1, help="Strength of the style.")] = 1.0,
    file_format: Annotated[Format, typer.Option("--format")] = Format.png,
    seed: Annotated[int, typer.Option(help="Seed for the choice of paintings.")] = 0,
    precision: Precision = Precision.float32,
    pages: Pages = None,
    value_range: ValueRange = None,
    white_level: WhiteLevel = None,
    overwrite: Overwrite = False,
    device: Device = Device.auto,
) -> None:
    """Stylize a folder or archive of images, keeping its subfolders and file names.

    Styles are drawn from all the paintings in --styles. Each image is cropped to its centre square,
    unless you add --keep-size. The file extension follows --format.
    """
    from shapebias.common.hardware.devices import choose_device
    from shapebias.models.published import default_weights
    from shapebias.style import tree
    from shapebias.style.stylizer import Stylizer

    processor = choose_device(device)
    tree.check_apart(destination, source, styles)
    keys = reading_keys(pages, value_range=value_range, white_level=white_level)
    files = read_set(open_tree(source), keys, like=PLAIN, labelled=False)
    paintings, notes = open_tree(styles), list(files.pixels.notes(files.conversion))
    names = tree.target_names(files.tree.images, file_format)
    targets = {name: destination / target for name, target in names.items()}
    if not overwrite:
        tree.check_new(targets.values())
    encoder = encoder or default_weights(ENGINES[engine].encoder.architecture, "--encoder")
    decoder = decoder or default_weights(ENGINES[engine].decoder.architecture, "--decoder")
    stylizer = Stylizer(engine, encoder, decoder, size, processor)
    chosen, unusable = tree.choose_styles(files.tree.images, paintings, stylizer, seed)
    report_skipped(unusable)
    rejected = tree.stylize_tree(
        files, targets, chosen, stylizer, alpha, precision, file_format, keep_size
    )
    report_skipped(rejected)
    if len(rejected) == len(names):
        raise UserError(f"No image in {source} can be read.")
    print(f"Stylized {len(names) - len(rejected)} of {len(names)} images into {destination}")
    if not keep_size:
        notes.append(f"Each is a centre crop of {size} x {size} px. Add --keep-size to avoid this.")
    print(*(f"{note}\n" for note in notes), sep="", end="")


def cue_conflict(
    model: Annotated[str, typer.Argument(help="A torchvision name, or a timm name with its tag.")],
    stimuli: Annotated[Path, typer.Argument(help="The 16 shape folders, or their archive.")],
    weights: WeightsFile = None,
    plot: Annotated[Path | None, typer.Option(help="Default: cue-conflict-MODEL.png.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    overwrite: Overwrite = False,
    device: Device = Device.auto,
) -> None:
    """Measure an ImageNet classifier's shape bias by the protocol of Geirhos et al. (2019)."""
    from shapebias.common.hardware.devices import choose_device
    from shapebias.evaluation import geirhos
    from shapebias.report.figures.geirhos import draw, text

    chosen, tree = choose_device(device), open_tree(stimuli)
    plot = plot or Path(f"cue-conflict-{Path(model).name}.png")
    identity = outputs.identity_of(model, weights, stimuli)
    outputs.check_own([] if overwrite else [plot], identity, "--plot")
    trials = geirhos.find_trials(tree)
    classifier = geirhos.imagenet_classifier(model, weights, chosen)
    result = geirhos.measure(classifier.logits, tree, trials, chosen)
    draw(result, model, plot, identity)
    print(json.dumps(result, indent=2) if as_json else text(result))
    print(f"Wrote {plot}", file=sys.stderr)


def train_decoder(
    output: Annotated[Path, typer.Argument(help="The .safetensors file to write.")],
    datasets: Annotated[list[Path], typer.Argument(help="Labelled image datasets.")],
    styles: Styles,
    encoder: WeightsFile = None,
    steps: Annotated[int, typer.Option(min=1)] = 20_000,
    seed: Annotated[int, typer.Option(help="Seed for training and for the split.")] = 0,
    split: Annotated[Split, typer.Option(help="How to split the datasets.")] = Split.auto,
    bfloat16: Annotated[bool, typer.Option(help="Faster, if the hardware supports it.")] = False,
    device: Device = Device.auto,
) -> None:
    """Train the decoder of `compact`, the fast style-transfer network.

    The datasets' test images are never used. Pass your study's --seed and --split, so that the same
    images are held out.
    """
    from shapebias.common.hardware.devices import choose_device
    from shapebias.models.published import default_weights
    from shapebias.style import fit_folders
    from shapebias.style.compact import load_encoder
    from shapebias.style.fit import Recipe

    if output.suffix != ".safetensors" or output.exists():
        raise UserError(f"{output} must be a new file whose name ends in .safetensors.")
    chosen = choose_device(device)
    frozen = load_encoder(
        encoder or default_weights(ENGINES["compact"].encoder.architecture, "--encoder")
    )
    recipe = Recipe(steps=steps, seed=seed, bfloat16=bfloat16)
    fit_folders.train_decoder(output, datasets, split, styles, frozen, recipe, chosen)
