"""These tests compare the conda environment and constraints.txt with the package's requirements."""

import tomllib

import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from support import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
CONDA_NAMES = {"matplotlib-base": "matplotlib", "pytorch": "torch"}
DRIVER_ONLY = {"snakemake", "snakemake-executor-plugin-slurm", "typer"}


def bounds(lines):
    wanted = map(Requirement, lines)
    return {canonicalize_name(CONDA_NAMES.get(r.name, r.name)): r.specifier for r in wanted}


def test_the_conda_environment_has_every_library_that_jobs_use_at_the_same_bound():
    environment = yaml.safe_load((ROOT / "workflow/envs/shapebias.yaml").read_text())
    *from_conda, from_pip = environment["dependencies"]
    wanted = bounds([*PROJECT["dependencies"], f"python{PROJECT['requires-python']}", "pip"])
    assert bounds([*from_conda, *from_pip["pip"]]) == {
        name: bound for name, bound in wanted.items() if name not in DRIVER_ONLY
    }


def test_every_library_has_a_tested_version_within_its_bounds():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    tested = bounds(line for line in lines if not line.startswith("#"))
    extras = [line for extra in PROJECT["optional-dependencies"].values() for line in extra]
    for name, bound in bounds([*PROJECT["dependencies"], *extras]).items():
        (version,) = tested[name]
        assert version.version in bound, name
