"""These modules declare each stage (a kind of costly job) once, as a class.

A stage's paths, logs, function, machine and cost all come from its class. Each module has the same
name as the file in `workflow/rules/` that holds its Snakemake rules.
"""

from shapebias.study.stages import cluster, data, evaluate, style, train
from shapebias.study.tasks import STAGES

__all__ = ["STAGES", "cluster", "data", "evaluate", "style", "train"]
