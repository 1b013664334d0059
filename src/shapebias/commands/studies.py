"""The command `shapebias run`."""

import argparse
import os
from pathlib import Path
from typing import Annotated

import typer

from shapebias.commands.arguments import take_config_files
from shapebias.commands.starting import STUDY_FILE
from shapebias.driver import launch

# With these flags of Snakemake, the user asks for its own output.
OUTPUT_FLAGS = {"--verbose", "--quiet", "-q", "--printshellcmds", "-p", "--logger"}


def run(
    context: typer.Context,
    no_progress: Annotated[
        bool, typer.Option("--no-progress", help="Show Snakemake's own output instead.")
    ] = False,
) -> None:
    """Run the workflow in the current folder, or in -d DIR. All other arguments go to Snakemake.

    Without --configfile, that folder's study.yaml is used if it exists. To run only part of the
    study, add a target, which is the name of that part: downloads, splits, stylized, pilot, runs or
    partial. The default target is all. Add -n to list the jobs without running them.
    """
    command, environment = launch.snakemake_command(with_study_file(context.args)), {**os.environ}
    if not (no_progress or OUTPUT_FLAGS & {word.partition("=")[0] for word in context.args}):
        environment[launch.SHOW_PROGRESS] = "1"
    os.execve(command[0], command, environment)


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
