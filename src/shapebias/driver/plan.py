"""This module lists a study's remaining jobs and estimates their cost, for `shapebias plan`."""

from dataclasses import replace
from itertools import zip_longest
from typing import Any

from tabulate import tabulate

from shapebias.spec.registry.engines import shipped_file
from shapebias.spec.specs import Spec
from shapebias.study.costs import Cost, Estimator
from shapebias.study.graph import Graph
from shapebias.study.search import widening
from shapebias.study.stages import STAGES
from shapebias.study.stages.data import Download, FetchWeights
from shapebias.study.stages.train import Train
from shapebias.study.tasks import Task, walk

JOB_SECONDS, MAX_RUNS_PER_JOB = 1800, 36


def study_plan(graph: Graph) -> dict[str, Any]:
    """Return the number of jobs, files, gigabytes and GPU hours left for each kind of job."""
    estimator = Estimator(graph.study.config.train.image_size)
    for run in (*graph.all_runs, *graph.pilots):
        if isinstance(run, Train):
            estimator.learn_from(run.cell, run.folder, run.record())
    todo = [task for task, done in walk([*graph.goals, *_later_test_images(graph)]) if not done]
    stages = []
    for rule in STAGES:
        if costs := [task.cost(estimator) for task in todo if task.rule == rule]:
            stages.append(
                {
                    "stage": rule,
                    "jobs": len(costs),
                    "files": round(sum(cost.files for cost in costs)),
                    "gigabytes": sum(cost.size for cost in costs) / 1e9,
                    "gpu_hours": sum(cost.gpu_seconds for cost in costs) / 3600,
                    "basis": "; ".join(sorted({cost.basis for cost in costs} - {""})),
                }
            )
    keys = ("jobs", "files", "gigabytes", "gpu_hours")
    downloads = [task for task in graph.downloads if task in todo and _is_remote(task)]
    return {
        "stages": stages,
        "later": _later_rounds(graph, estimator),
        "total": {key: sum(stage[key] for stage in stages) for key in keys},
        "runs_per_job": graph.study.config.speed.runs_per_job,
        "advised_runs_per_job": _advised_runs_per_job(
            [task.cost(estimator) for task in todo if task.rule == Train.rule]
        ),
        "runs_done": sum(run.is_done() for run in graph.all_runs),
        "runs_planned": len(graph.all_runs),
        "to_download": sorted({task.name for task in downloads}),
    }


def _later_test_images(graph: Graph) -> list[Task[Spec]]:
    """Return the jobs that make the test images for unfinished hyperparameter searches.

    These are the stylized and otherwise altered images. Their cost can be counted in advance,
    because they are the same whichever run wins.
    """
    cells = [jobs.cell for jobs in graph.cell_jobs if not jobs.is_settled]
    stylized = [graph.stylized[cell.dataset] for cell in cells if graph.stylized]
    return [*stylized, *(task for cell in cells for task in graph.probe_images_of[cell].values())]


def _later_rounds(graph: Graph, estimator: Estimator) -> dict[str, float]:
    """Estimate the most that unfinished hyperparameter searches can add to a study's cost.

    This covers paused runs that may continue, new hyperparameter settings, and further seeds.
    """
    config = graph.study.config
    later = dict.fromkeys(("cells", "search_runs", "repeats", "gpu_hours", "gigabytes"), 0.0)
    for jobs in (jobs for jobs in graph.cell_jobs if not jobs.is_settled):
        rounds = config.search.rounds - jobs.widenings
        steps, repeats = rounds * widening.most_steps(jobs.free), len(config.grid.seeds) - 1
        ahead = [] if jobs.rounds else jobs.cuts[len(jobs.rungs) - 1 :]
        parts = [(steps + repeats, 0, None)] + [
            (cut.keep, cut.epochs, then and then.epochs)
            for cut, then in zip_longest(ahead, ahead[1:])
        ]
        later["cells"] += 1
        later["search_runs"] += steps
        later["repeats"] += repeats
        for count, since, until in parts:
            cost = replace(jobs.runs[0], since=since, until=until).cost(estimator)
            later["gpu_hours"] += count * cost.gpu_seconds / 3600
            later["gigabytes"] += count * cost.size / 1e9
    return later


def _advised_runs_per_job(runs: list[Cost]) -> int:
    """Return the recommended number of training runs per job.

    A job should last long enough to justify its start-up time, and be short enough that several
    jobs still run in parallel.
    """
    seconds = sum(cost.gpu_seconds for cost in runs)
    enough = JOB_SECONDS * len(runs) / seconds if seconds else 1
    return max(1, int(min(enough, len(runs), MAX_RUNS_PER_JOB)))


def _is_remote(task: Download | FetchWeights) -> bool:
    return isinstance(task, Download) or not (task.weights.path or shipped_file(task.name))


def plan_text(plan: dict[str, Any]) -> str:
    keys = ("stage", "jobs", "files", "gigabytes", "gpu_hours", "basis")
    header = ("to do", "jobs", "files", "disk, GB", "GPU hours", "hours based on")
    rows = [
        [row.get(key) for key in keys]
        for row in (*plan["stages"], {"stage": "total", **plan["total"]})
    ]
    lines = [
        f"{plan['runs_done']} of {plan['runs_planned']} runs have finished.",
        "",
        tabulate(rows, header, floatfmt=",.2f", intfmt=","),
        "",
        "The file counts and disk sizes are estimates.",
    ]
    if (later := plan["later"])["gpu_hours"]:
        lines.append(
            f"The search can add at most {later['search_runs']:,.0f} runs, and further seeds add "
            f"{later['repeats']:,.0f}. Including any later rungs of halving, that is "
            f"{later['gpu_hours']:,.1f} GPU hours and "
            f"{later['gigabytes']:,.1f} GB more."
        )
    if later["cells"]:
        lines.append("The jobs that test the best runs are not counted until their search ends.")
    if any(stage["stage"] == "train" and stage["basis"] == "guess" for stage in plan["stages"]):
        lines.append(
            "The hours are a guess. Measure them with `shapebias doctor` or `shapebias run pilot`."
        )
    if (advised := plan["advised_runs_per_job"]) > 2 * plan["runs_per_job"]:
        lines.append(
            f"These runs are short. Let them share jobs: `speed: {{runs_per_job: {advised}}}`."
        )
    if plan["to_download"]:
        names = ", ".join(plan["to_download"])
        lines.append(
            f"Not yet downloaded or checked: {names}. `shapebias run downloads` fetches them."
        )
    return "\n".join(lines)
