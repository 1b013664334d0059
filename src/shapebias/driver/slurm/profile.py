"""Checks of a SLURM profile, for settings that Snakemake ignores or SLURM rejects."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from shapebias.common.errors import UserError, first_few, suggest
from shapebias.common.grouping import group_by
from shapebias.common.hardware.sharing import visible_gpus
from shapebias.driver.launch import WORKFLOW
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
NAME_KEYS = ("slurm_account", "slurm_partition", "qos", *CLUSTER_KEYS)
REQUESTS = WORKFLOW / "workflow/requests.smk"
MIN_JOB_AGE = 180  # the longest that Snakemake's SLURM plugin waits between polls, in seconds


def with_every_gpu_rule(set_resources: Mapping[str, Any]) -> dict[str, Any]:
    """Give each GPU rule that `set_resources` omits those of the rule that it is `like`."""
    borrowed = {rule: set_resources.get(STAGES[rule].like) for rule in GPU_RULES}
    return {rule: given for rule, given in borrowed.items() if given} | dict(set_resources)


def requests_gpu(resources: Mapping[str, Any]) -> bool:
    return str(resources.get("gpu") or 0) != "0" or "gpu" in str(resources.get("gres"))


def is_in_use(folder: Path) -> bool:
    """Return whether this machine has SLURM, or the user has filled in the SLURM profile."""
    text = (folder / "config.yaml").read_text(encoding="utf-8", errors="replace")
    is_filled_in = re.search(rf"(?m)^[^#\n]*\b({'|'.join(NAME_KEYS)}):", text)
    return bool(shutil.which("sbatch") or is_filled_in)


def check_profile(folder: Path) -> tuple[list[str], list[str]]:
    """Return the problems in a SLURM profile, and notes on what could not be checked."""
    profile = read_study_file(folder / "config.yaml")
    if profile.get("executor", "local") == "local":
        gpus = ", ".join(visible_gpus())
        return [], [f"Jobs will share the GPUs {gpus}." if gpus else "No GPU was found here."]
    sections = {key: profile.get(key) or {} for key in ("default-resources", "set-resources")}
    if not all(isinstance(section, Mapping) for section in sections.values()):
        return [], ["The profile's resources are not written as mappings, and were not checked."]
    defaults, own = sections["default-resources"], with_every_gpu_rule(sections["set-resources"])
    resources = {rule: {**defaults, **(own.get(rule) or {})} for rule in CLUSTER_RULES}
    problems = [*_check_names(profile, own), *(p for r in resources.items() for p in _check(*r))]
    problems += _check_text((folder / "config.yaml").read_text(encoding="utf-8"))
    problems += _check_memory(defaults, own)
    notes = []
    if "slurm_account" not in resources["train"]:
        notes.append("slurm_account is not set. Most clusters need it.")
    if shutil.which("sbatch"):
        problems += _ask_slurm(folder, profile)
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
    if rule in GPU_RULES and not requests_gpu(resources):
        yield f"The rule {rule} needs a GPU, but the profile does not request one."


def _check_memory(defaults: Mapping[str, Any], own: Mapping[str, Any]) -> Iterator[str]:
    """Yield a problem if `mem_mb_per_cpu` hides `mem_mb`, unless a rule overrides a default."""
    hidden = []
    for rule in CLUSTER_RULES:
        given = own.get(rule) or {}
        meant = given if "mem_mb_per_cpu" in given else {**defaults, **given}
        if meant.get("mem_mb_per_cpu") and meant.keys() & {"mem_mb", "mem_mib", "mem"}:
            hidden.append(rule)
    if hidden:
        yield (
            f"mem_mb_per_cpu overrides every rule's mem_mb, so that of {first_few(hidden)} is "
            "silently ignored. Set only one of the two."
        )


def _ask_slurm(folder: Path, profile: Mapping[str, Any]) -> Iterator[str]:
    """Yield each problem that SLURM finds with the jobs' requests, without submitting a job."""
    try:
        age = re.search(r"MinJobAge\s*=\s*(\d+)", slurm("scontrol", "show", "config"))
        requests = _requests(folder) if profile["executor"] == "slurm" else []
    except UserError as error:
        yield str(error)
        return
    if profile.get("slurm-status-command") == "squeue" and age and 0 < int(age[1]) <= MIN_JOB_AGE:
        yield f"MinJobAge is {age[1]} s, too short for squeue. Set slurm-status-command: sacct."
    for rule, attempts in group_by(requests, lambda request: request["rule"]).items():
        for request in attempts:
            if "error" in request:
                yield f"Snakemake cannot submit a job: {request['error']}"
                break
            try:
                program, *options = shlex.split(request["command"])
                slurm(program, "--test-only", *options, "--wrap=true")
            except (UserError, ValueError) as error:  # The second is for an unclosed quote.
                yield f"{rule}, attempt {request['attempt']} ({request['command']}): {error}"
                break


def _requests(folder: Path) -> list[dict[str, Any]]:
    """Return the `sbatch` command that Snakemake's plugin builds for each rule and attempt."""
    command = [sys.executable, "-m", "snakemake", "--snakefile", str(REQUESTS)]
    command += ["--profile", str(folder), "--list-rules"]
    with TemporaryDirectory() as logs:  # Snakemake leaves a log in its working directory.
        result = subprocess.run(
            [*command, "--directory", logs], capture_output=True, text=True, errors="replace"
        )
    if result.returncode:
        cause = " ".join(" ".join(result.stderr.splitlines()[-2:]).split())
        raise UserError(f"Snakemake cannot use this profile: {cause}")
    return list(json.loads(next(line for line in result.stdout.splitlines() if line[:2] == "[{")))
