"""The command `shapebias init`, which writes the files from which a new study starts."""

import json
import re
import shlex
import shutil
from pathlib import Path
from typing import Annotated

import typer
from jinja2 import Environment, StrictUndefined

from shapebias.common.errors import UserError, first_few
from shapebias.common.files import write_bytes
from shapebias.common.hardware.sharing import visible_gpus
from shapebias.common.parallel import usable_cores
from shapebias.driver import launch
from shapebias.driver.planning.hardware import has_bfloat16
from shapebias.spec.config.datasets import BUILT_IN
from shapebias.spec.registry.model_sources import CLIP, DINO

DRAWN_LABELS = 30
STUDY_FILE = Path("study.yaml")
# A new study gets a copy of these files, from the same or the given place in the workflow.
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
            help="Images from there to adapt to. Each --extra-test that you name here gives half.",
        ),
    ] = None,
    labelled: Annotated[
        list[Path] | None,
        typer.Option(
            exists=True,
            help=f"Labelled images from there to train on. An --extra-test gives {DRAWN_LABELS}.",
        ),
    ] = None,
    gpu: Annotated[
        bool | None,
        typer.Option(help="Size the study for GPUs. Default: if there is a GPU or SLURM here."),
    ] = None,
) -> None:
    """Write a commented study file, profiles and a container definition.

    With --data, the study compares the regimes that are most likely to hold up under a shift.
    Without it, the study is a short trial on synthetic images.
    """
    if (extra_test or unlabelled or labelled) and not data:
        raise UserError("Also give the images to train on, with --data.")
    if gpu is None:
        gpu = bool(visible_gpus() or shutil.which("sbatch"))
    if data:
        study = _study_of(data, extra_test or [], unlabelled or [], labelled or [], gpu).encode()
    else:
        study = (launch.WORKFLOW / "config/starter.yaml").read_bytes()
    files = {STUDY_FILE: study}
    files |= {
        Path(name): (launch.WORKFLOW / (at or name)).read_bytes() for name, at in COPIED.items()
    }
    if present := [str(directory / name) for name in files if (directory / name).exists()]:
        raise UserError(f"Nothing was written, as it would replace {first_few(present)}.")
    for name, content in files.items():
        write_bytes(directory / name, content, public=True)
        print(f"Wrote {directory / name}")
    if data:
        print("The study is sized for GPUs." if gpu else "The study is sized for a CPU. See --gpu.")
    is_cluster = gpu and shutil.which("sbatch")
    where = "--profile profiles/slurm" if is_cluster else f"--cores {usable_cores()}"
    print(f"Next:\n  cd {shlex.quote(str(directory))}")
    print(f"  shapebias plan {where}\n  shapebias run {where}")


def _name_of(path: Path, default: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", path.resolve().stem).strip("_") or default


def _target_key(key: str, given: list[Path], tests: dict[str, Path]) -> list[str] | Path:
    """Return what a key for target images names: some extra test sets, or one folder."""
    folders = {path.resolve() for path in given}
    others = folders - set(tests.values())
    if not others:
        return [name for name, path in tests.items() if path in folders]
    if len(folders) > 1:
        raise UserError(
            f"Several --{key} work only if each is also an --extra-test, unlike "
            f"{first_few(map(str, others))}. Otherwise put the {key} images into one folder, "
            "and give that."
        )
    return others.pop()


def _study_of(
    data: Path, extra_tests: list[Path], unlabelled: list[Path], labelled: list[Path], gpu: bool
) -> str:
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
        gpu=gpu,
        bfloat16=not gpu and has_bfloat16(),
        dino=DINO,
        clip=CLIP,
    )
