"""What a site's SLURM needs in the environment, and what the profile asks of it."""

import os
import shutil
import sys
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from shapebias.common.errors import UserError, first_few
from shapebias.common.files import atomic
from shapebias.common.hashing import digest
from shapebias.driver.slurm.profile import CLUSTER_KEYS, CLUSTER_RULES
from shapebias.spec.paths import STATE

COMMANDS = ("sacct", "sacctmgr", "sbatch", "scancel", "scontrol", "sinfo", "squeue", "srun")
WRAPPER = """#!/bin/sh
export SLURM_CONF="$SHAPEBIAS_SLURM_CONF" PATH="$SHAPEBIAS_PATH"
exec "${0##*/}" "$@"
"""
GPU_KEYS = ("gpu", "gres", "gpu_model", "constraint", "slurm_partition", *CLUSTER_KEYS)
CONDA_CUDA = "12.9"  # conda-forge's builds for CUDA 12 need driver 525, and not 580


def keep_slurm_settings(is_driver: bool) -> None:
    """Within a job, Snakemake's plugins drop the SLURM_ variables before they call SLURM.

    A site's SLURM_CONF is one of them, so its commands are wrapped to put it back.
    """
    for name in (
        () if is_driver else os.environ.keys() & {"SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU"}
    ):
        os.environ[f"SHAPEBIAS_{name}"] = os.environ[name]
    folder = (STATE / "bin").absolute()
    if not {"SLURM_JOB_ID", "SLURM_CONF"} <= os.environ.keys():
        return
    path = os.pathsep.join(part for part in os.get_exec_path() if part != str(folder))
    for command in COMMANDS:
        if shutil.which(command, path=path) and not os.access(folder / command, os.X_OK):
            with atomic(folder / command) as script:
                script.write_text(WRAPPER)
                script.chmod(0o775)
    os.environ.update(SHAPEBIAS_SLURM_CONF=os.environ["SLURM_CONF"], SHAPEBIAS_PATH=path)
    os.environ["PATH"] = os.pathsep.join([str(folder), path])


def requests_of(workflow: Any, rule: str) -> dict[str, str]:
    """As the profile writes them."""
    settings = workflow.resource_settings
    given = {**(settings.default_resources or {}), **settings.overwrite_resources.get(rule, {})}
    return {name: str(getattr(value, "raw", value)).strip("'\"") for name, value in given.items()}


def let_squeue_see_our_jobs(workflow: Any) -> None:
    """The plugin's `squeue` has no --all or --clusters, and it waits for a job that it misses."""
    for name in [name for name in os.environ if name.startswith("SQUEUE_")]:  # a user's filters
        del os.environ[name]
    os.environ["SQUEUE_ALL"] = "1"
    clusters = {cluster_in(requests_of(workflow, rule)) for rule in CLUSTER_RULES}
    if len(clusters) > 1:
        named = first_few(cluster or "this one" for cluster in clusters)
        raise UserError(
            f"The profile sends jobs to several clusters ({named}), and Snakemake can follow only "
            "one. Name it under default-resources."
        )
    if cluster := clusters.pop():
        os.environ["SLURM_CLUSTERS"] = cluster


def cluster_in(requests: Mapping[str, str]) -> str:
    return next((requests[key] for key in CLUSTER_KEYS if key in requests), "")


def gpu_setup(workflow: Any, device: str) -> str | None:
    """All that decides whether jobs can use their GPU. None where they ask for none."""
    requests = requests_of(workflow, "train")
    asks_for_one = requests.get("gpu", "0") != "0" or "gpu" in requests.get("gres", "")
    if device == "cpu" or not asks_for_one:
        return None
    methods = sorted(method.name for method in workflow.deployment_settings.deployment_method)
    if "CONDA" in methods:  # a login node has no driver, so conda would choose a CPU build
        os.environ.setdefault("CONDA_OVERRIDE_CUDA", CONDA_CUDA)
    kind = [requests.get(key) for key in GPU_KEYS]
    return digest(sys.prefix, version("torch"), methods, os.getenv("CONDA_OVERRIDE_CUDA"), kind)[
        :16
    ]
