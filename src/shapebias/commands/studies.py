"""These commands start a study."""

import argparse
import os
import subprocess
from pathlib import Path
from typing import Annotated

import typer
import yaml

from shapebias.commands.arguments import take_config_files
from shapebias.commands.starting import STUDY_FILE
from shapebias.common.errors import UserError
from shapebias.common.files import write_text
from shapebias.common.parallel import usable_cores
from shapebias.driver import launch
from shapebias.spec import paths
from shapebias.spec.config.validation import read_study_file
from shapebias.study.graph import Graph


def run(context: typer.Context) -> None:
    """Run the workflow in the current folder, or in -d DIR. All arguments go to Snakemake.

    Without --configfile, that folder's study.yaml is used if it exists. To run only part of the
    study, add a target, which is the name of that part: downloads, splits, stylized, pilot, runs or
    partial. The default target is all. Add -n to list the jobs without running them.
    """
    command = launch.snakemake_command(with_study_file(context.args))
    os.execv(command[0], command)


def with_study_file(arguments: list[str]) -> list[str]:
    """Return the arguments for Snakemake, with all config files under a single flag.

    If the user gave no config file, the folder's study.yaml is used if it exists.
    """
    files, others = take_config_files(arguments)
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--directory", "-d", type=Path, default=Path())
    directory = parser.parse_known_args(others)[0].directory
    if not (files or any(word.startswith("--configf") for word in others)):
        files = [str(file) for file in (directory / STUDY_FILE, STUDY_FILE) if file.exists()][:1]
    if len(files) == 1:  # With `=`, a target that follows is not mistaken for a second file.
        return [f"--configfile={files[0]}", *others]
    # Only a flag can end the list of files, so add one that changes nothing.
    return ["--configfile", *files, f"--directory={directory}", *others] if files else others


def demo(
    data: Annotated[
        Path | None,
        typer.Option(envvar="DEMO_DATA", help="Your images, instead of synthetic dice."),
    ] = None,
    styles: Annotated[
        Path | None,
        typer.Option(envvar="DEMO_STYLES", help="Your paintings, instead of synthetic ones."),
    ] = None,
) -> None:
    """Run a small study in the current folder, with the paper's training methods and `shape`."""
    config = read_study_file(launch.WORKFLOW / "config" / "demo.yaml")
    if data:
        (dice,) = config["datasets"].values()
        config["datasets"] = {"photos": dice | {"render": None, "path": str(data)}}
        config["grid"]["datasets"] = ["photos"]
    if styles:
        config["styles"] |= {"render": None, "path": str(styles)}
    study_file = paths.STATE / "demo.yaml"
    if launch.LAST_STARTED.exists() and str(study_file) not in launch.command_for([], Path.cwd()):
        raise UserError(
            f"{Path.cwd()} holds another study, whose report and tables the demo would replace. "
            "Run `shapebias demo` in an empty folder."
        )
    write_text(study_file, yaml.safe_dump(config))
    # On a few cores, two parallel runs are faster than one run at a time that uses all of them.
    cores = usable_cores()
    threads = [f"{rule}={max(1, cores // 2)}" for rule in ("stylize", "train", "predict")]
    arguments = ["--configfile", str(study_file), "--cores", str(cores), "--rerun-incomplete"]
    arguments += ["--set-threads", *threads, "--quiet", "rules", "host"]
    if code := subprocess.call(launch.snakemake_command(arguments)):
        raise typer.Exit(code)
    from shapebias.report.publish import summary_text

    print(f"\n{summary_text(Graph(launch.last_study()))}")
    if made := [name for name, own in (("dice", data), ("paintings", styles)) if not own]:
        print(f"The {' and '.join(made)} are synthetic, so this does not reproduce the paper.")
    print(f"Report:  {paths.REPORT.absolute()}")
    print(f"Figures: {paths.FIGURES.absolute()}\nTables:  {paths.TABLES.absolute()}")
