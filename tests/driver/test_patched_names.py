"""These tests name each private part of another library that we replace or use.

If one fails after an upgrade, adapt the module that the failure names before you raise the bound.
"""

import dataclasses
import inspect
import re
import tomllib
from importlib.metadata import version
from pkgutil import resolve_name

import pytest
import snakemake.api  # noqa: F401 - Snakemake's other modules import only after this one.
from packaging.requirements import Requirement
from packaging.version import Version
from support import ROOT

SLURM = "snakemake_executor_plugin_slurm:Executor"
PATCHED = {
    "driver/overrules.py": {
        "snakemake.io:_IOFile": "exists_local mtime_uncached size_local is_checksum_eligible",
        "snakemake.io:": "Mtime",
        "snakemake.settings.types:ResourceSettings": "_parsed_overwrite_resources "
        "_parsed_default_resources _parsed_overwrite_threads overwrite_resources overwrite_threads",
        "snakemake.settings.types:ConfigSettings": "configfiles",
        "snakemake.settings.types:DeploymentSettings": "deployment_method apptainer_args",
        "snakemake.workflow:Workflow": "register_resource global_resources nodes",
    },
    "driver/workflow.py": {"snakemake.scheduling.job_scheduler:JobScheduler": "_executor"},
    "driver/slurm/watch.py": {SLURM: "check_active_jobs report_job_success report_job_error"},
    "jobs/stages/downloads.py": {"kagglehub.clients:": "_download_file"},
}


@pytest.mark.parametrize(
    ("module", "owner", "name"),
    [
        (m, o, n)
        for m, owners in PATCHED.items()
        for o, names in owners.items()
        for n in names.split()
    ],
)
def test_a_patched_name_is_where_we_expect_it(module, owner, name):
    found = resolve_name(owner)
    fields = dataclasses.fields(found) if dataclasses.is_dataclass(found) else ()
    is_declared = hasattr(found, name) or name in (field.name for field in fields)
    is_there = is_declared or re.search(rf"self\.{name}\b[^=\n]* = ", inspect.getsource(found))
    assert is_there, f"{owner} no longer has `{name}`, on which {module} relies."


def test_kagglehub_still_writes_a_response_through_the_patched_function():
    clients = resolve_name("kagglehub.clients:")
    assert next(iter(inspect.signature(clients._download_file).parameters)) == "response"
    assert inspect.getsource(clients).count(" _download_file(") > 1


@pytest.mark.parametrize("name", ["kagglehub", "snakemake", "snakemake-executor-plugin-slurm"])
def test_only_the_tested_minor_version_is_allowed(name):
    lines = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    (allowed,) = (r.specifier for r in map(Requirement, lines) if r.name == name)
    tested = Version(version(name))
    assert (tested in allowed, f"{tested.major}.{tested.minor + 1}" in allowed) == (True, False)
