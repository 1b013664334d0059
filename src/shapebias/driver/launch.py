"""Where the workflow's files are, and how a study was last started."""

import os
import shlex
import sys
from collections.abc import Collection, Sequence
from importlib.resources import files
from pathlib import Path

from shapebias.common.errors import UserError, first_few
from shapebias.common.files import read_json, write_json
from shapebias.common.hashing import digest
from shapebias.spec import frozen
from shapebias.spec.paths import RESULTS, STATE
from shapebias.study.storage import frozen_files

PACKAGE = Path(str(files("shapebias")))
# A wheel carries the workflow inside the package; a checkout has it beside `src`.
WORKFLOW = PACKAGE / "bundle" if (PACKAGE / "bundle").is_dir() else PACKAGE.parents[1]
SNAKEFILE_ARGUMENTS = ["--snakefile", str(WORKFLOW / "Snakefile")]
LAST_STARTED = STATE / "last_started.json"
SHOW_PROGRESS = "SHAPEBIAS_PROGRESS"  # `shapebias run` sets this environment variable.


def snakemake_command(arguments: Sequence[str]) -> list[str]:
    return [sys.executable, "-m", "snakemake", *SNAKEFILE_ARGUMENTS, *arguments]


def isolated_package_folder() -> Path:
    """Return a folder that contains only this package, to put on another Python's import path."""
    link = STATE.absolute() / "code" / digest(str(PACKAGE))[:16] / "shapebias"
    link.parent.mkdir(parents=True, exist_ok=True)
    if not link.is_symlink():
        link.symlink_to(PACKAGE)
    return link.parent


def remember(folder: Path, targets: Collection[str]) -> None:
    """Save the command line without its targets, so that `status` can suggest a rerun."""
    program, arguments = ["snakemake"], sys.argv[1:]
    if arguments[:2] == SNAKEFILE_ARGUMENTS:
        program, arguments = ["shapebias", "run"], arguments[2:]
    started = {
        "study": os.environ[frozen_files.VARIABLE],
        "folder": os.path.relpath(folder),
        "program": program,
        "arguments": [argument for argument in arguments if argument not in targets],
    }
    write_json(LAST_STARTED, started)


def check_results_are_ours() -> None:
    """Refuse to start a first study among the user's own files, which it could overwrite."""
    if (STATE / "studies").exists() or any((RESULTS / n).exists() for n in ("receipts", "runs")):
        return
    patterns = ["report.html", "methods.md", "methods.tex", "tables/*", "figures/*"]
    patterns += ["data/*/*.csv", "predictions/*/*/*/*"]
    if foreign := [str(path) for pattern in patterns for path in RESULTS.glob(pattern)]:
        raise UserError(
            f"{RESULTS.absolute()} holds files that no study has written, and that this study "
            f"could overwrite: {first_few(foreign)}. Move them, or run the study in another folder."
        )


def last_study() -> frozen.Study:
    if not LAST_STARTED.exists():
        raise UserError(
            f"No study has been started in {Path.cwd()}. Pass --directory or --configfile."
        )
    return frozen_files.read_study(Path(read_json(LAST_STARTED)["study"]))


def command_for(targets: Sequence[str], caller: Path) -> str:
    """Return the command that last started the study with other targets, for use in `caller`."""
    if not LAST_STARTED.exists():
        return shlex.join(["shapebias", "run", *targets])
    started = read_json(LAST_STARTED)
    command = shlex.join([*started["program"], *targets, *started["arguments"]])
    folder = Path(started["folder"]).resolve()
    return command if folder == caller else f"cd {shlex.quote(str(folder))} && {command}"
