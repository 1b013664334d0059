"""The commands that check a study's stored files, and free disk space."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated

import typer
from tabulate import tabulate

from shapebias.commands.overviews import Directory, Files, Json, graph_of
from shapebias.common.errors import UserError
from shapebias.common.progress import track
from shapebias.study.storage import pruning, verification


def verify(files: Files = None, directory: Directory = Path(), as_json: Json = False) -> None:
    """Check every file of a study and of its cache, and say how to repair each problem."""
    os.chdir(directory)
    findings, stopped = list(verification.in_runs()), None
    try:
        graph = graph_of(files)
        entries = verification.cache_entries(graph)
        findings += verification.in_cache(track(entries, len(entries), "Cache entries"))
        findings += verification.in_results(graph)
    except UserError as error:
        if not findings:
            raise
        stopped = (
            f"The check stopped early. Repair the files above and verify again. Cause: {error}"
        )
    if as_json:
        rows = [
            {"path": os.path.normpath(problem.path), "fault": problem.what, "remedy": remedy}
            for problem, remedy in findings
        ]
        print(json.dumps(rows, indent=2))
    else:
        print(*(f"{problem}.\n  {remedy}\n" for problem, remedy in findings), sep="", end="")
        print(stopped or (f"Problems: {len(findings):,}." if findings else "All files are intact."))
    raise typer.Exit(bool(findings))


def prune(
    files: Files = None,
    directory: Directory = Path(),
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Delete without asking.")] = False,
) -> None:
    """Delete the weights of runs that lost a hyperparameter search, but keep their results.

    The report is unaffected.
    """
    os.chdir(directory)
    found = pruning.prunable(graph_of(files))
    if not found:
        print("There is nothing to prune: no finished search has a losing run with weights.")
        return
    sizes = {run: sum(file.stat().st_size for file in own) for run, own in found.items()}
    rows = [(run.folder, size / 1e6) for run, size in sizes.items()]
    print(tabulate(rows, ("weights of run", "MB"), floatfmt=",.1f"))
    total = f"{sum(sizes.values()) / 1e9:,.2f} GB"
    if not (yes or (sys.stdin.isatty() and typer.confirm(f"\nDelete these {total}?"))):
        print(f"\nNothing was deleted. Add --yes to free these {total}.")
        return
    for run, own in found.items():
        pruning.prune(run, own)
    print(f"\nFreed {total}. A pruned run is trained again only if it later wins its search.")
