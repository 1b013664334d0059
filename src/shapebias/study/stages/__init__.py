"""The stages. Each module has the name of the file in `workflow/rules/` that holds its rules."""

from shapebias.study.stages import cluster, data, evaluate, style, train
from shapebias.study.tasks import STAGES

__all__ = ["STAGES", "cluster", "data", "evaluate", "style", "train"]
