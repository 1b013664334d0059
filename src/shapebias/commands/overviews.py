"""The commands that inspect a study. They start no jobs, and are safe to use while it runs."""

import json
import os
from functools import reduce
from pathlib import Path
from typing import Annotated, Any

import typer
from tabulate import tabulate

from shapebias.commands.starting import STUDY_FILE
from shapebias.common import cache as caching
from shapebias.common.digests import MISSING
from shapebias.driver import launch
from shapebias.driver.planning.hardware import Hardware
from shapebias.driver.planning.plan import plan_text, study_plan
from shapebias.driver.slurm.profile import check_profile, is_in_use
from shapebias.driver.status import status_text, study_status
from shapebias.spec import paths
from shapebias.spec.config.fields import merge
from shapebias.spec.config.study_file import Config
from shapebias.spec.config.validation import read_study_file, validate
from shapebias.spec.migrations import migrate_folders
from shapebias.study.graph import Graph
from shapebias.study.inputs.identify import identify, recognised
from shapebias.study.repeats import repeat_notes
from shapebias.study.storage.entries import problem_in
from shapebias.study.storage.upgrades import copy_extra_tests

Files = Annotated[
    list[Path] | None,
    typer.Option("--configfile", exists=True, resolve_path=True, help="Study files to merge."),
]
Directory = Annotated[
    Path,
    typer.Option("--directory", "-d", exists=True, file_okay=False, help="The study's folder."),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
SHIPPED_PROFILE = Path("profiles/slurm")


def read_config(files: list[Path] | None) -> Config:
    """Return the defaults merged with these study files, or else with the folder's study.yaml."""
    given = files or ([STUDY_FILE] if STUDY_FILE.exists() else [])
    layers = map(read_study_file, [launch.WORKFLOW / "config" / "config.yaml", *given])
    return validate(reduce(merge, layers))


def graph_of(files: list[Path] | None) -> Graph:
    """Return the graph of these study files, or else of the study as it was last started."""
    migrate_folders()
    unstarted = STUDY_FILE.exists() and not launch.LAST_STARTED.exists()
    if files or unstarted:
        return Graph(identify(read_config(files), is_preview=True))
    graph = Graph(launch.last_study())
    copy_extra_tests(graph)
    return graph


def plan(
    files: Files = None,
    directory: Directory = Path(),
    profile: Annotated[
        Path | None,
        typer.Option(
            resolve_path=True,
            help="The profile to plan for. Default: the one for a cluster, if in use.",
        ),
    ] = None,
    cores: Annotated[
        int | None,
        typer.Option(min=1, help="Plan for so many cores of this machine, even if it has SLURM."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Check a study's paths, weights and profile, and estimate its time and disk space."""
    if not (profile or cores) and SHIPPED_PROFILE.is_dir() and is_in_use(SHIPPED_PROFILE):
        profile = SHIPPED_PROFILE.absolute()
    os.chdir(directory)
    study = identify(read_config(files), is_preview=True)
    graph = Graph(study)
    problems, notes = check_profile(profile) if profile else ([], [])
    result = study_plan(graph, Hardware.of(profile, cores, study.config.train.device))
    if as_json:
        print(json.dumps(result | {"problems": problems, "notes": notes}, indent=2))
    else:
        print(*recognised(study), *repeat_notes(graph), plan_text(result), sep="\n")
        print(*(f"Profile: {note}\n" for note in notes), sep="", end="")
        print(*(f"error in the profile: {problem}\n" for problem in problems), sep="", end="")
    raise typer.Exit(bool(problems))


def status(files: Files = None, directory: Directory = Path(), as_json: Json = False) -> None:
    """Show which jobs of the last started study are done, running or failed, and why."""
    caller = Path.cwd()
    os.chdir(directory)
    result = study_status(graph_of(files), caller)
    for failure in result["failures"]:
        failure["log"] = failure["log"] and str(directory / failure["log"])
    print(json.dumps(result, indent=2) if as_json else status_text(result))


def tables(files: Files = None, directory: Directory = Path()) -> None:
    """Write tables and figures from the results that have finished, and print the summary."""
    from shapebias.report.publish import summary_text, write_tables

    os.chdir(directory)
    launch.check_results_are_ours()
    graph = graph_of(files)
    write_tables(graph)
    print(f"{summary_text(graph)}\nWrote {directory / paths.REPORT}, and the tables and figures.")


def _state_of(entry: Path) -> str:
    if not (problem := problem_in(entry)):
        return "whole"
    return "partly purged" if problem.what == MISSING else f"damaged: {problem.path.name}"


def cache(
    folder: Annotated[
        Path | None, typer.Argument(exists=True, help="Default: the study's cache.")
    ] = None,
    files: Files = None,
    directory: Directory = Path(),
    as_json: Json = False,
) -> None:
    """List a cache's entries and sizes. To free space, delete an entry's folder yourself."""
    if folder is None:
        os.chdir(directory)
        started = launch.LAST_STARTED.exists() and not files
        folder = (launch.last_study().config if started else read_config(files)).cache
    rows: list[dict[str, Any]] = [
        {
            "entry": entry.relative_to(folder).as_posix(),
            "bytes": sum(about["files"].values()),
            "files": len(about["files"]),
            "state": _state_of(entry),
            "title": about["title"],
        }
        for entry, about in caching.entries(folder)
    ]
    if as_json:
        print(json.dumps(rows, indent=2))
        return
    table = [[(v / 1e6 if k == "bytes" else v) for k, v in row.items()] for row in rows]
    print(tabulate(table, ("entry", "MB", "files", "state", "content"), floatfmt=",.1f"))
    total = sum(row["bytes"] for row in rows)
    print(f"\n{len(rows)} entries, {total / 1e9:,.2f} GB in {folder.absolute()}")
