"""The command `shapebias demo`."""

import os
import subprocess
from pathlib import Path
from typing import Annotated, Any

import typer
import yaml

from shapebias.common.errors import UserError
from shapebias.common.files import write_text
from shapebias.common.parallel import usable_cores
from shapebias.driver import launch
from shapebias.driver.planning.hardware import has_bfloat16
from shapebias.spec import paths
from shapebias.spec.config.validation import read_study_file

STUDY_FILE, OTHER_LAB = paths.STATE / "demo.yaml", paths.STATE / "other_lab"
OTHER_LAB_IMAGES, LABELLED = 40, 30  # for each class, and in all
NEXT_STEPS = """
To do this for your own images, with one subfolder for each class:
  shapebias init mystudy --data our_lab --extra-test other_lab --unlabelled other_lab
  shapebias run --directory mystudy --cores all"""


def demo(
    data: Annotated[
        Path | None,
        typer.Option(envvar="DEMO_DATA", help="Your images, instead of synthetic dice."),
    ] = None,
    styles: Annotated[
        Path | None,
        typer.Option(envvar="DEMO_STYLES", help="Your paintings, instead of synthetic ones."),
    ] = None,
    folders: Annotated[
        Path | None,
        typer.Option(help="Only write the dice of two labs to this folder, for the tutorial."),
    ] = None,
) -> None:
    """Run a small study in the current folder, on synthetic dice from two labs."""
    if folders:
        _write_folders(folders)
        return
    if launch.LAST_STARTED.exists() and str(STUDY_FILE) not in launch.command_for([], Path.cwd()):
        raise UserError(
            f"{Path.cwd()} holds another study, whose report and tables the demo would replace. "
            "Run `shapebias demo` in an empty folder."
        )
    write_text(STUDY_FILE, yaml.safe_dump(_study(data, styles)))
    # On a few cores, two jobs side by side are faster than one job at a time that uses all of them.
    cores = usable_cores()
    arguments = ["--configfile", str(STUDY_FILE), "--cores", str(cores), "--rerun-incomplete"]
    command = launch.snakemake_command([*arguments, "--max-threads", str(max(1, cores // 2))])
    if code := subprocess.call(command, env={**os.environ, launch.SHOW_PROGRESS: "1"}):
        raise typer.Exit(code)
    if made := [name for name, own in (("dice", data), ("paintings", styles)) if not own]:
        print(f"The {' and '.join(made)} are synthetic, so this does not reproduce the paper.")
    print(NEXT_STEPS)


def _study(data: Path | None, styles: Path | None) -> dict[str, Any]:
    from shapebias.data.synthetic.dice import render_dice  # It imports SciPy, which is slow.

    config = read_study_file(launch.WORKFLOW / "config" / "demo.yaml")
    (dice,) = config["datasets"].values()
    if data:
        config["datasets"] = {"photos": dice | {"render": None, "path": str(data)}}
        config["grid"]["datasets"] = ["photos"]
    else:
        render_dice(OTHER_LAB, OTHER_LAB_IMAGES, is_other_lab=True)
        dice["extra_tests"] = {"other_lab": str(OTHER_LAB)}
        dice |= {"unlabelled": ["other_lab"], "labelled": {"other_lab": LABELLED}}
        # Frozen features need larger images than fine-tuning does.
        head = {"regime": "frozen_adapt", "train": {"image_size": 128}}
        config["variants"] = {"frozen_adapt": head}
    if styles:
        config["styles"] |= {"render": None, "path": str(styles)}
    if has_bfloat16():
        config["train"]["precision"] = "bfloat16"
    return config


def _write_folders(folder: Path) -> None:
    from shapebias.data.synthetic.dice import render_dice

    ours, theirs = folder / "our_lab", folder / "partner_lab"
    for path in (ours, theirs):
        if path.exists():
            raise UserError(f"Nothing was written, as {path} exists already.")
    render_dice(ours, 100)
    render_dice(theirs, OTHER_LAB_IMAGES, is_other_lab=True)
    print(f"Wrote {ours} and {theirs}")
