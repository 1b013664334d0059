"""These tests run a study's jobs through Apptainer."""

import os
import shutil
import ssl
import subprocess
import sys

import pytest
from support import ROOT, StudyFolder

# This stand-in for Apptainer notes its arguments, and runs the command with this Python.
PRETEND = """#!/bin/sh
printf '%s\\n' "$@" >> arguments
while [ "$1" != env ]; do shift; done
PATH="{}:$PATH" exec "$@"
"""


@pytest.fixture(autouse=True)
def _own_temporary_folder(tmp_path, monkeypatch):
    """Keep the temporary folder, which is bound too, from holding the test's inputs."""
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.delenv("TORCHINDUCTOR_CACHE_DIR", raising=False)  # Importing torch has set it.


def test_jobs_start_in_the_image_with_the_gpu_and_their_folders(
    study, inputs, tmp_path, monkeypatch
):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/apptainer").write_text(PRETEND.format(os.path.dirname(sys.executable)))  # noqa: PTH120
    (tmp_path / "bin/apptainer").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    (study.folder / "linked").symlink_to(inputs / "photos")
    study.change(datasets={"pets": {"path": "linked"}}, cache=str(tmp_path / "a, b"))
    assert "needs the image" in study.snakemake("-n", "--sdm=apptainer", fails=True)
    (study.folder / "shapebias.sif").touch()
    study.snakemake(study.graph().packs["pets"].output, "--cores=1", "--sdm=apptainer")
    arguments = (study.folder / "arguments").read_text().splitlines()
    assert {"--nv", str(study.folder / "shapebias.sif")} <= set(arguments)
    assert f"type=bind,src={inputs / 'photos'},dst={inputs / 'photos'}" in arguments
    assert f'type=bind,"src={tmp_path}/a, b","dst={tmp_path}/a, b"' in arguments


@pytest.fixture
def image(tmp_path):
    """Build the shipped definition on a Debian from debootstrap, which needs no registry."""
    subprocess.run(
        ["debootstrap", "--variant=minbase", "bookworm", tmp_path / "debian"], check=True
    )
    # The build runs in a user namespace, as for an ordinary user, with one user and no devices.
    subprocess.run(["chown", "-hR", "0:0", tmp_path / "debian"], check=True)
    shutil.rmtree(tmp_path / "debian/dev")
    (tmp_path / "debian/dev").mkdir()
    # The build downloads packages, and so must trust the same certificates as this machine.
    shutil.copy(ssl.get_default_verify_paths().cafile, tmp_path / "debian/etc/host.crt")
    (tmp_path / "debian/etc/pip.conf").write_text("[global]\ncert = /etc/host.crt\ncompile = no\n")
    wheels = tmp_path / "wheels"
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", wheels, ROOT], check=True
    )
    shutil.copy(ROOT / "constraints.txt", wheels)
    base = ["--build-arg=BOOTSTRAP=localimage", f"--build-arg=BASE={tmp_path / 'debian'}"]
    build = [
        "apptainer",
        "build",
        "--sandbox",
        *base,
        "image",
        ROOT / "workflow/envs/shapebias.def",
    ]
    subprocess.run(["unshare", "--map-root-user", *build], cwd=tmp_path, check=True)
    return tmp_path / "image"


@pytest.mark.long
def test_a_study_gives_the_same_tables_inside_the_image(image, tiny_config, tmp_path):
    tables = []
    for name, flags in (
        ("outside", []),
        ("inside", ["--sdm=apptainer", "--apptainer-args=--userns --no-mount tmp"]),
    ):
        study = StudyFolder(tmp_path / name, tiny_config).change(container=str(image))
        study.snakemake("--cores=2", "--set-threads=train=1", *flags)
        tables.append(
            [
                study.table(f"tables/{table}.csv")
                for table in ("summary", "comparisons", "confusion")
            ]
        )
    for outside, inside in zip(*tables, strict=True):
        timed = ["training_minutes"]
        assert inside.drop(columns=timed, errors="ignore").equals(
            outside.drop(columns=timed, errors="ignore")
        )
    (script,) = study.folder.glob(".shapebias/code/python-*")
    where = subprocess.check_output(
        [script, "-c", "import torch; print(torch.__file__)"], text=True
    )
    assert where.startswith("/opt/venv/")
