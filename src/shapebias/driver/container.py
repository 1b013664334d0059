"""Jobs inside an Apptainer image, with its libraries and the driver's own copy of shapebias."""

import csv
import io
import os
import shlex
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import platformdirs

from shapebias.common.errors import UserError
from shapebias.common.files import atomic
from shapebias.common.hashing import digest
from shapebias.driver import launch
from shapebias.spec.frozen import Study
from shapebias.spec.paths import STATE


def python_in(study: Study, arguments: str) -> Path:
    """Return a script that acts as the image's Python. `arguments` go to `apptainer exec`."""
    image = study.config.container.absolute()
    if not image.exists():
        raise UserError(
            f"`--sdm apptainer` needs the image {image}, which does not exist. Build it from "
            "shapebias.def, as that file says, or set `container` in the study file to its path."
        )
    if not (program := shutil.which("apptainer") or shutil.which("singularity")):
        raise UserError("`--sdm apptainer` needs the command `apptainer`. Load its module first.")
    mounts = (word for folder in _folders(study) for word in ("--mount", _mount(folder)))
    command = [program, "--quiet", "exec", "--nv", "--pwd", str(Path.cwd()), *mounts]
    command += [*shlex.split(arguments), str(image), "env", "PYTHONNOUSERSITE=1"]
    command += [f"PYTHONPATH={launch.isolated_package_folder()}", "python"]
    script = STATE.absolute() / "code" / f"python-{digest(command)[:16]}"
    if not script.exists():
        with atomic(script) as draft:
            draft.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n', encoding="utf-8")
            draft.chmod(0o770)
    return script


def _folders(study: Study) -> list[Path]:
    """Return the files and folders that jobs read or write, apart from those inside another one."""
    from huggingface_hub.constants import HF_HUB_CACHE

    written = [study.config.cache, platformdirs.user_cache_path("shapebias"), Path(HF_HUB_CACHE)]
    for folder in written:
        folder.mkdir(parents=True, exist_ok=True)
    wanted = [Path.cwd(), launch.PACKAGE, Path(tempfile.gettempdir()), *written]
    wanted += _paths_in(study.model_dump(exclude={"config": {"container"}}))
    # A given model may have further files beside it.
    wanted += [given.path.parent for given in study.config.given.values() if given.path]
    if study.config.local_disk:
        wanted.append(Path(os.path.expandvars(study.config.local_disk)))
    # A link needs its target too. So do the links in a folder, such as one for each class.
    wanted += [f for path in wanted if path.is_dir() for f in path.iterdir() if f.is_symlink()]
    present = [path for path in wanted if path.exists()]
    both = {Path(os.path.normpath(path.absolute())) for path in present}
    both |= {path.resolve() for path in present}
    return sorted(path for path in both if both.isdisjoint(path.parents))


def _paths_in(value: object) -> Iterator[Path]:
    if isinstance(value, Path):
        yield value
    elif isinstance(value, dict | list | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _paths_in(part)


def _mount(path: Path) -> str:
    """Return the value of `--mount` for a path. Unlike `--bind`, it allows commas and colons."""
    text = io.StringIO()
    csv.writer(text, lineterminator="").writerow(["type=bind", f"src={path}", f"dst={path}"])
    return text.getvalue()
