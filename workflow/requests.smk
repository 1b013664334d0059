# `shapebias plan` has Snakemake read this file with a SLURM profile. It prints the `sbatch` request
# of each kind of job as JSON, and runs nothing. Snakemake evaluates the resources and its SLURM
# plugin builds the request, as in a real run. tests/driver/test_profile.py covers the parts used.

import atexit
import json
import os
import sys
from types import SimpleNamespace

import snakemake_executor_plugin_slurm as plugin
from snakemake.cli import parse_args
from snakemake.resources import Resources
from snakemake_interface_executor_plugins.registry import ExecutorPluginRegistry

from shapebias.driver.overrules import inherit_gpu_resources
from shapebias.driver.slurm.profile import CLUSTER_RULES
from shapebias.study.stages import STAGES

os.chdir(workflow.workdir_init)  # The profile's paths start from the study's folder.
ARGUMENTS = parse_args(sys.argv[1:])[1]
SETTINGS = ExecutorPluginRegistry().get_plugin("slurm").get_settings(ARGUMENTS)
inherit_gpu_resources(workflow)
workflow.global_resources["_cores"] = ARGUMENTS.cores  # Outside a run, Snakemake assumes one core.
if workflow.resource_settings.default_resources is None:  # A run on a cluster has these.
    workflow.resource_settings.default_resources = Resources.default("full")

for kind in CLUSTER_RULES:

    rule:
        name:
            kind
        threads: STAGES[kind].threads


def idle_executor():
    """Return the plugin's executor, without the thread that would follow its jobs."""
    executor = plugin.Executor.__new__(plugin.Executor)
    executor.workflow, executor.logger = SimpleNamespace(executor_settings=SETTINGS), logger
    executor.__post_init__()
    atexit.unregister(executor.clean_old_logs)
    return executor


def request(executor, kind, attempt):
    defined = workflow.get_rule(kind)
    resources = defined.expand_resources({}, defined.input, attempt)
    job = SimpleNamespace(name=kind, resources=resources, threads=resources["_cores"])
    plugin.validate_slurm_extra(job)
    parameters = {
        "run_uuid": executor.run_uuid,
        "slurm_logfile": os.devnull,
        "comment_str": f"rule_{kind}",
        "account": next(executor.get_account_arg(job)),
        "partition": executor.get_partition_arg(job),
        "workdir": None,
    }
    command = plugin.get_submit_command(job, parameters, SETTINGS, executor._failed_nodes)
    return command + plugin.set_gres_string(job)


def requests():
    """Yield the first and the last attempt of each kind of job, since a retry requests more."""
    executor = idle_executor()
    for kind in CLUSTER_RULES:
        for attempt in sorted({1, 1 + (ARGUMENTS.retries or 0)}):
            try:
                found = {"command": request(executor, kind, attempt)}
            except Exception as error:  # A run would fail to submit this job.
                found = {"error": " ".join(str(error.__cause__ or error).split())}
            yield {"rule": kind, "attempt": attempt, **found}


print(json.dumps(list(requests())), flush=True)
