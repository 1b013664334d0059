"""This module checks a SLURM profile for settings that Snakemake ignores or SLURM rejects.

The profile is the config file that says which resources each kind of job requests.
"""

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml

from shapebias.common.errors import UserError, suggest
from shapebias.common.hardware.sharing import visible_gpus
from shapebias.driver.slurm.queue import slurm
from shapebias.spec.config.validation import read_study_file
from shapebias.study.stages import STAGES
from shapebias.study.tasks import Machine

GPU_RULES = [rule for rule, stage in STAGES.items() if stage.machine is Machine.GPU]
CLUSTER_RULES = [rule for rule, stage in STAGES.items() if stage.machine is not Machine.LOGIN]
CLUSTER_KEYS = ("cluster", "clusters", "slurm_cluster")
# Snakemake silently ignores each key, and the value is the resource name to use instead.
IGNORED = {"gpus": "gpu", "nvidia_gpu": "gpu", "slurm_qos": "qos", "time": "runtime"}
IGNORED |= {"account": "slurm_account", "partition": "slurm_partition"}
FLAGS = {
    "slurm_account": "--account",
    "slurm_partition": "--partition",
    "qos": "--qos",
    **dict.fromkeys(CLUSTER_KEYS, "--clusters"),
    "constraint": "--constraint",
    "gres": "--gres",
    "mem_mb": "--mem",
    "runtime": "--time",
}
NAME_KEYS = ("slurm_account", "slurm_partition", "qos", *CLUSTER_KEYS)
MIN_JOB_AGE = 180  # the longest that Snakemake's SLURM plugin waits between polls, in seconds


def with_every_gpu_rule(set_resources: Mapping[str, Any]) -> dict[str, Any]:
    """Return a SLURM profile's resources for each kind of job, with missing GPU jobs filled in.

    A kind of job is a Snakemake rule. A GPU rule that the profile omits gets the resources of a
    similar rule.
    """
    borrowed = {rule: set_resources.get(STAGES[rule].like) for rule in GPU_RULES}
    return {rule: given for rule, given in borrowed.items() if given} | dict(set_resources)


def is_in_use(folder: Path) -> bool:
    """Return whether this machine has SLURM, or the user has filled in the SLURM profile."""
    text = (folder / "config.yaml").read_text(encoding="utf-8", errors="replace")
    return bool(
        shutil.which("sbatch") or re.search(rf"(?m)^[^#\n]*\b({'|'.join(NAME_KEYS)}):", text)
    )


def check_profile(folder: Path) -> tuple[list[str], list[str]]:
    """Return the problems in a SLURM profile, and notes on what could not be checked."""
    profile = read_study_file(folder / "config.yaml")
    if profile.get("executor", "local") == "local":
        gpus = visible_gpus()
        return [], [
            f"Jobs will share the GPUs {', '.join(gpus)}." if gpus else "No GPU was found here."
        ]
    sections = {key: profile.get(key) or {} for key in ("default-resources", "set-resources")}
    if not all(isinstance(section, Mapping) for section in sections.values()):
        return [], ["The profile's resources are not written as mappings, and were not checked."]
    defaults, own = sections["default-resources"], with_every_gpu_rule(sections["set-resources"])
    resources = {rule: {**defaults, **(own.get(rule) or {})} for rule in CLUSTER_RULES}
    problems = [*_check_names(profile, own), *(p for r in resources.items() for p in _check(*r))]
    problems += _check_text((folder / "config.yaml").read_text(encoding="utf-8"))
    notes = []
    if "slurm_account" not in resources["train"]:
        notes.append("slurm_account is not set. Most clusters need it.")
    if shutil.which("sbatch"):
        problems += _ask_slurm(profile, resources)
    else:
        notes.append("sbatch was not found, so the requests were not checked with SLURM.")
    return list(dict.fromkeys(problems)), notes


def _check_text(text: str) -> Iterator[str]:
    """Yield a problem for each account or partition that SLURM would not get as it was typed."""
    for key, typed in pairwise(t for t in yaml.scan(text) if isinstance(t, yaml.ScalarToken)):
        if key.value in NAME_KEYS and key.end_mark.line == typed.start_mark.line:
            read = yaml.safe_load(typed.value) if typed.plain else typed.value
            if re.search(r"\s", typed.value):
                yield f"{key.value} is '{typed.value}', but a name in SLURM has no spaces."
            elif str(read) != typed.value:
                yield f"YAML reads {key.value}: {typed.value} as {read}. Put it in quotes."


def _check_names(profile: Mapping[str, Any], own: Mapping[str, Any]) -> Iterator[str]:
    for rule in (*own, *(profile.get("set-threads") or {})):
        if rule not in STAGES:
            yield f"There is no cluster rule '{rule}'. {suggest(rule, CLUSTER_RULES)}"
    if "slurm-logdir" in profile:
        yield "Remove slurm-logdir, because shapebias finds a study's jobs by their log folder."


def _check(rule: str, resources: Mapping[str, Any]) -> Iterator[str]:
    for name in resources.keys() & IGNORED.keys():
        yield f"The resource '{name}' is silently ignored. Write '{IGNORED[name]}'."
    if "-" in str(resources.get("gpu_model", "")):
        yield "Snakemake rejects a hyphen in gpu_model. Select that GPU with `constraint`."
    if re.search(r"--(gres|qos)\b", str(resources.get("slurm_extra", ""))):
        yield "slurm_extra must not contain --gres or --qos. Use the resources `gres` and `qos`."
    if rule in GPU_RULES and not (resources.get("gpu") or "gpu" in str(resources.get("gres"))):
        yield f"The rule {rule} needs a GPU, but the profile does not request one."


def _value(expression: Any, attempt: int) -> Any:
    """Evaluate a value in the SLURM profile, such as `8000 * attempt`, as a Python expression.

    If that fails, the value is returned unchanged. Snakemake treats these values in the same way.
    """
    try:
        return eval(str(expression), {"__builtins__": {"min": min, "max": max}, "attempt": attempt})
    except Exception:
        return expression


def _ask_slurm(profile: Mapping[str, Any], resources: Mapping[str, Any]) -> Iterator[str]:
    """Yield each problem that SLURM finds with the requested resources, without submitting a job.

    A job requests more on each retry, so both its first and its last attempt are tested.
    """
    try:
        age = re.search(r"MinJobAge\s*=\s*(\d+)", slurm("scontrol", "show", "config"))
    except UserError as error:
        yield str(error)
        return
    if profile.get("slurm-status-command") == "squeue" and age and 0 < int(age[1]) <= MIN_JOB_AGE:
        yield f"MinJobAge is {age[1]} s, too short for squeue. Set slurm-status-command: sacct."
    for rule, given in resources.items():
        for attempt in sorted({1, 1 + int(profile.get("retries", 0))}):
            values = {name: _value(value, attempt) for name, value in given.items()}
            request = [f"{flag}={values[name]}" for name, flag in FLAGS.items() if name in values]
            request.append(f"--cpus-per-task={(profile.get('set-threads') or {}).get(rule, 1)}")
            if values.get("gpu"):
                model = f"{values['gpu_model']}:" if "gpu_model" in values else ""
                request.append(f"--gpus={model}{values['gpu']}")
            try:
                slurm("sbatch", "--test-only", f"--output={os.devnull}", *request, "--wrap=true")
            except UserError as error:
                yield f"{rule}, attempt {attempt} ({shlex.join(request)}): {error}"
                break
