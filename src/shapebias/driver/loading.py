"""Loading a study's graph, before the first job starts."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from shapebias.common import forkserver
from shapebias.common.cache import close_to_others
from shapebias.common.errors import UserError, exit_on_user_error
from shapebias.common.hardware.sharing import visible_gpus
from shapebias.driver import overrules
from shapebias.driver.launch import check_results_are_ours
from shapebias.driver.slurm import cluster, queue
from shapebias.report.outdated import mark_as_outdated
from shapebias.spec.config.fields import merge
from shapebias.spec.config.study_file import Config
from shapebias.spec.config.validation import read_study_file, unused_entries, validate
from shapebias.study.graph import Graph
from shapebias.study.inputs.identify import identify, recognised
from shapebias.study.inputs.manifests import keep_manifest
from shapebias.study.inputs.tables import ensure_table
from shapebias.study.inputs.used_paintings import check_paintings
from shapebias.study.repeats import repeat_notes
from shapebias.study.stages import STAGES
from shapebias.study.storage import frozen_files, pruning

SHARED_IMPORTS = (
    *(f"shapebias.jobs.stages.{name}" for name in ("data", "train", "predict")),
    "shapebias.jobs.running",
    "shapebias.report.publish",
    "sklearn.covariance",
    "timm",
)


def load_study(workflow: Any, config: Mapping[str, Any]) -> Graph:
    """The driver validates and freezes the study. Snakemake inside a cluster job only reads it."""
    with exit_on_user_error():
        cluster.keep_slurm_settings(workflow.is_main_process)
        if not workflow.is_main_process:
            return Graph(frozen_files.load_frozen())
        is_real = not workflow.output_settings.dryrun
        check_results_are_ours()
        _share_imports(workflow)
        # If another process holds Snakemake's locks, change nothing: it will refuse to start.
        is_alone = is_real and not any(Path(".snakemake", "locks").glob("*"))
        try:
            graph = _validated_graph(workflow, config, is_preview=not is_real)
        except UserError:
            if is_alone:
                mark_as_outdated()
            raise
        if is_alone:
            queue.wait_for_earlier_jobs()
            graph = pruning.settle_pruned(graph)
        for line in repeat_notes(graph):
            print(line, file=sys.stderr)
        if provisional := graph.partly_trained():
            graph = Graph(graph.study.model_copy(update={"provisional": provisional}))
        if is_real:
            frozen_files.freeze(graph.study)
            close_to_others(graph.study.config.cache, STAGES)
            for name in graph.packs:  # Snakemake deletes a manifest before rewriting it.
                keep_manifest(name)
        overrules.hide_config_files(workflow)
        return graph


def _share_imports(workflow: Any) -> None:
    """Start a fork server if jobs run on this machine's CPU, with this Python.

    Forking is unsafe on macOS, and after a library has initialised CUDA.
    """
    is_here = overrules.is_local(workflow) and not workflow.deployment_settings.deployment_method
    if sys.platform == "linux" and is_here and not visible_gpus():
        forkserver.start(*SHARED_IMPORTS)


def local_gpus(workflow: Any, config: Config) -> list[str]:
    """Return the GPUs of this machine that jobs are to share if they run here."""
    is_wanted = config.train.device != "cpu" or cluster.asks_for_gpu(workflow)
    return visible_gpus() if is_wanted else []


def _validated_graph(workflow: Any, config: Mapping[str, Any], is_preview: bool) -> Graph:
    for path in workflow.configfiles:
        read_study_file(Path(path))
    defaults = read_study_file(Path(workflow.basedir, "config", "config.yaml"))
    valid = validate(merge(defaults, config))
    for note in unused_entries(valid):
        print(f"note: {note}", file=sys.stderr)
    cluster.let_squeue_see_our_jobs(workflow)
    gpus = local_gpus(workflow, valid) if overrules.is_local(workflow) else []
    if gpus and "gpu" not in workflow.global_resources:  # A profile cannot count a machine's GPUs.
        workflow.register_resource("gpu", len(gpus))
    setup = cluster.gpu_setup(workflow, valid, has_local_gpus=bool(gpus))
    graph = Graph(identify(valid, is_preview).model_copy(update={"gpu_setup": setup}))
    for line in recognised(graph.study):
        print(line, file=sys.stderr)
    for name, pack in graph.packs.items():
        if pack.is_done():
            ensure_table(graph.study, name, is_preview)
    if graph.bank:
        check_paintings(graph.bank)
    return graph
