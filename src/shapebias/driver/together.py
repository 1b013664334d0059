"""The choice of which training runs share one cluster job.

Snakemake deletes all outputs of a failed job, so such a job does not declare the records of its
runs. A small local job collects each afterwards, and if one is missing, only that run fails.
"""

import uuid
from collections.abc import Iterable

from shapebias.common.files import write_json
from shapebias.common.grouping import group_by
from shapebias.common.parallel import batched
from shapebias.spec.specs import Spec, TogetherSpec
from shapebias.study.graph import Graph
from shapebias.study.stages.train import Train, TrainTogether
from shapebias.study.tasks import Task, outputs, walk


class SharedJobs:
    def __init__(self, graph: Graph, is_dry_run: bool) -> None:
        self.graph, self.is_dry_run, self.driver = graph, is_dry_run, uuid.uuid4().hex
        self.job_of: dict[str, str | None] = {}  # By a run's output. None if it trains alone.

    def assign(self, goals: Iterable[Task[Spec]]) -> None:
        """Group the unfinished runs by dataset and regime, so that they share decoded images."""
        most = self.graph.study.config.speed.runs_per_job
        if most == 1:
            return
        tasks = walk(goal for goal in goals if goal.output not in self.job_of)
        new = [task for task, done in tasks if not done and task.output not in self.job_of]
        new_runs = [task for task in new if isinstance(task, Train) and task.rule == Train.rule]
        for runs in group_by(new_runs, lambda run: run.cell.dataset).values():
            runs.sort(key=lambda run: (run.cell.regime, run.output))
            for names in batched(outputs(runs), most):
                self.job_of |= dict.fromkeys(names, self._job(names) if len(names) > 1 else None)

    def _job(self, names: list[str]) -> str:
        job = self.graph.together(TogetherSpec(runs=tuple(names), driver=self.driver))
        if not self.is_dry_run:
            write_json(TrainTogether.list_for(job.output), job.spec.model_dump())
        return job.output
