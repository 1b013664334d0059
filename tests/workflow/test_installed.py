"""This test checks that the installed package can run a study without the repository."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv

import pytest
import yaml
from support import ROOT, read_csv


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """Return a new git repository whose only commit holds the working tree's package files."""
    folder = tmp_path_factory.mktemp("repository")
    for name in ("src", "workflow", "config", "profiles"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("Snakefile", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "test"]):
        run("git", *identity, *arguments, cwd=folder)
    return folder


def test_init_and_run(repository, tiny_config, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    # Installing from git builds this wheel too, so the test covers both ways.
    run(
        sys.executable,
        "-m",
        "pip",
        "wheel",
        "--no-deps",
        "-w",
        tmp_path,
        f"git+file://{repository}",
    )
    (wheel,) = tmp_path.glob("*.whl")
    # The new environment reuses this one's libraries, but not its editable install of shapebias.
    venv.create(tmp_path / "venv", symlinks=True)
    python, command = (tmp_path / "venv/bin" / name for name in ("python", "shapebias"))
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", wheel)
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assert str(packages) in run(python, "-c", "import shapebias; print(shapebias.__file__)")
    assert (packages / "shapebias/style/weights/compact_decoder.safetensors").exists()

    study, environment = tmp_path / "my study", os.environ | {"PATH": os.defpath}
    run(command, "init", study)
    assert (study / "profiles/slurm/config.yaml").exists()
    assert "train " in run(command, "run", "-n", cwd=study)
    config = tiny_config | {"grid": tiny_config["grid"] | {"regimes": ["base"]}}
    (study / "study.yaml").write_text(yaml.safe_dump(config))
    run(command, "run", "--configfile", "study.yaml", "--cores", "2", cwd=study, env=environment)
    assert list(read_csv(study / "results/tables/summary.csv").state) == ["final"]
    assert subprocess.run([command, "init", study], capture_output=True).returncode == 1
    assert yaml.safe_load((study / "study.yaml").read_text()) == config
