"""The environment for SLURM's commands, and the resources that jobs request."""

import os
import shutil
import sys
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from shapebias.common.errors import UserError, first_few
from shapebias.common.files import atomic
from shapebias.common.hashing import digest
from shapebias.data.io.trees import signature
from shapebias.driver.slurm.profile import CLUSTER_KEYS, CLUSTER_RULES, requests_gpu
from shapebias.spec.config.study_file import Config
from shapebias.spec.paths import STATE

COMMANDS = ("sacct", "sacctmgr", "sbatch", "scancel", "scontrol", "sinfo", "squeue", "srun")
WRAPPER = """#!/bin/sh
export SLURM_CONF="$SHAPEBIAS_SLURM_CONF" PATH="$SHAPEBIAS_PATH"
exec "${0##*/}" "$@"
"""
GPU_KEYS = ("gpu", "gres", "gpu_model", "constraint", "slurm_partition", *CLUSTER_KEYS)
CONDA_CUDA = "12.9"  # conda-forge's CUDA 12 builds need only NVIDIA driver 525, not 580.


def keep_slurm_settings(is_driver: bool) -> None:
    """Preserve the SLURM environment variables that Snakemake's plugins remove inside a job.

    The plugins drop all SLURM_ variables before they call SLURM. The memory limits are therefore
    copied to other names, and SLURM's commands are wrapped in scripts that restore SLURM_CONF.
    """
    if not is_driver:
        for name in os.environ.keys() & {"SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU"}:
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
    """Return the resources that the profile requests for a rule, with expressions unevaluated."""
    settings = workflow.resource_settings
    given = {**(settings.default_resources or {}), **settings.overwrite_resources.get(rule, {})}
    return {name: str(getattr(value, "raw", value)).strip("'\"") for name, value in given.items()}


def let_squeue_see_our_jobs(workflow: Any) -> None:
    """The plugin calls `squeue` without --all or --clusters, and waits for any job not listed."""
    # The user's own `squeue` filters could hide jobs.
    for name in [name for name in os.environ if name.startswith("SQUEUE_")]:
        del os.environ[name]
    os.environ["SQUEUE_ALL"] = "1"
    clusters = {_cluster_in(requests_of(workflow, rule)) for rule in CLUSTER_RULES}
    if len(clusters) > 1:
        named = first_few(cluster or "the default" for cluster in clusters)
        raise UserError(
            f"The profile sends jobs to several clusters ({named}), and Snakemake can follow only "
            "one. Set `clusters` once, under default-resources."
        )
    if cluster := clusters.pop():
        os.environ["SLURM_CLUSTERS"] = cluster


def _cluster_in(requests: Mapping[str, str]) -> str:
    return next((requests[key] for key in CLUSTER_KEYS if key in requests), "")


def asks_for_gpu(workflow: Any) -> bool:
    return requests_gpu(requests_of(workflow, "train"))


def gpu_setup(workflow: Any, config: Config, has_local_gpus: bool = False) -> str | None:
    """Return a hash of what decides whether jobs can use their GPU, or None if they use none."""
    requests = requests_of(workflow, "train")
    if has_local_gpus:
        requests.setdefault("gpu", "1")
    if config.train.device == "cpu" or not requests_gpu(requests):
        return None
    methods = sorted(method.name for method in workflow.deployment_settings.deployment_method)
    # A login node has no NVIDIA driver, so conda would otherwise choose a CPU build.
    if "CONDA" in methods:
        os.environ.setdefault("CONDA_OVERRIDE_CUDA", CONDA_CUDA)
    kind = [requests.get(key) for key in GPU_KEYS]
    cuda = os.getenv("CONDA_OVERRIDE_CUDA")
    image = signature(config.container) if "APPTAINER" in methods else None
    return digest(sys.prefix, version("torch"), methods, cuda, kind, image)[:16]
