"""This command writes the files from which a new study starts."""

import json
import re
import shlex
from pathlib import Path
from typing import Annotated

import typer
from jinja2 import Environment, StrictUndefined

from shapebias.common.errors import UserError, first_few
from shapebias.common.files import write_bytes
from shapebias.driver import launch
from shapebias.spec.config.datasets import BUILT_IN
from shapebias.spec.registry.model_sources import CLIP, DINO

DRAWN_LABELS = 30
STUDY_FILE = Path("study.yaml")
# This maps each file that a new study gets a copy of to its place in the workflow's folder.
COPIED = {f"profiles/{name}/config.yaml": None for name in ("slurm", "workstation")} | {
    "shapebias.def": "workflow/envs/shapebias.def"
}


def init(
    directory: Path,
    data: Annotated[
        Path | None, typer.Option(exists=True, help="Your labelled images, to train on.")
    ] = None,
    extra_test: Annotated[
        list[Path] | None,
        typer.Option(
            exists=True, help="Labelled images from where the model will be used. Repeatable."
        ),
    ] = None,
    unlabelled: Annotated[
        list[Path] | None,
        typer.Option(
            exists=True,
            help="Images from there for `adapt`. An --extra-test is halved. Repeatable for those.",
        ),
    ] = None,
    labelled: Annotated[
        list[Path] | None,
        typer.Option(
            exists=True,
            help=f"Labelled images from there to train on. An --extra-test gives {DRAWN_LABELS}.",
        ),
    ] = None,
) -> None:
    """Write a commented study file (the YAML configuration), profiles and a container definition.

    With --data, the study compares the regimes that are most likely to hold up under a shift.
    Without it, the study is a short trial on synthetic images.
    """
    if (extra_test or unlabelled or labelled) and not data:
        raise UserError("Also give the images to train on, with --data.")
    files = {
        STUDY_FILE: _study_of(data, extra_test or [], unlabelled or [], labelled or []).encode()
        if data
        else (launch.WORKFLOW / "config/starter.yaml").read_bytes()
    }
    files |= {
        Path(name): (launch.WORKFLOW / (at or name)).read_bytes() for name, at in COPIED.items()
    }
    if present := [str(directory / name) for name in files if (directory / name).exists()]:
        raise UserError(f"Nothing was written, as it would replace {first_few(present)}.")
    for name, content in files.items():
        write_bytes(directory / name, content, public=True)
        print(f"Wrote {directory / name}")
    print(f"Try it: cd {shlex.quote(str(directory))} && shapebias run --cores 2")


def _name_of(path: Path, default: str) -> str:
    """Return a name for a set of images that is made from its path, and valid in a study file."""
    return re.sub(r"[^A-Za-z0-9]+", "_", path.resolve().stem).strip("_") or default


def _target_key(key: str, given: list[Path], tests: dict[str, Path]) -> list[str] | Path:
    """Return what a key for target images names: some extra test sets, or one folder."""
    folders = {path.resolve() for path in given}
    if not (others := folders - set(tests.values())):
        return [name for name, path in tests.items() if path in folders]
    if len(folders) > 1:
        raise UserError(
            f"Several --{key} work only if each is also an --extra-test, unlike "
            f"{first_few(map(str, others))}. Otherwise put the {key} images into one folder, "
            "and give that."
        )
    return others.pop()


def _study_of(
    data: Path, extra_tests: list[Path], unlabelled: list[Path], labelled: list[Path]
) -> str:
    """Return the text of a study file for the user's own folders."""
    tests: dict[str, Path] = {}
    for number, path in enumerate(dict.fromkeys(path.resolve() for path in extra_tests), 1):
        name = _name_of(path, "shifted")
        tests[f"{name}_{number}" if name in tests else name] = path
    environment = Environment(
        undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    # JSON is valid YAML, and its quotes keep a name such as `2024` or `no` from changing its type.
    environment.filters["quoted"] = lambda value: json.dumps(value, default=str, ensure_ascii=False)
    template = (launch.WORKFLOW / "config/own_images.yaml.jinja").read_text(encoding="utf-8")
    name, key = _name_of(data, "images"), _target_key("labelled", labelled, tests)
    return environment.from_string(template).render(
        name=f"my_{name}" if name in BUILT_IN else name,
        data=data.resolve(),
        tests=tests,
        unlabelled=_target_key("unlabelled", unlabelled, tests),
        labelled=dict.fromkeys(key, DRAWN_LABELS) if isinstance(key, list) else key,
        dino=DINO,
        clip=CLIP,
    )
