"""A study's remaining jobs with their time and disk space, for `shapebias plan`."""

from dataclasses import replace
from itertools import zip_longest
from typing import Any

from tabulate import tabulate

from shapebias.common.progress import duration
from shapebias.driver.planning.costs import NETWORKS, Estimator, wall_seconds, work_of
from shapebias.driver.planning.hardware import Hardware
from shapebias.spec.registry.engines import shipped_file
from shapebias.spec.specs import Spec
from shapebias.study.graph import Graph
from shapebias.study.search import widening
from shapebias.study.stages import STAGES
from shapebias.study.stages.data import Download, FetchWeights
from shapebias.study.stages.train import Train
from shapebias.study.tasks import Task, walk

JOB_SECONDS, MAX_RUNS_PER_JOB = 1800, 36
SUMS = ("jobs", "files", "gigabytes", "hours", "gpu_hours")


def study_plan(graph: Graph, hardware: Hardware) -> dict[str, Any]:
    estimator = Estimator(graph, hardware)
    todo = [task for task, done in walk([*graph.goals, *_later_test_images(graph)]) if not done]
    times = {task: estimator.time(task) for task in todo}
    stages = []
    for rule in STAGES:
        if tasks := [task for task in todo if task.rule == rule]:
            hours = sum(times[task].seconds for task in tasks) / 3600
            stages.append(
                {
                    "stage": rule,
                    "jobs": len(tasks),
                    "files": round(sum(work_of(task).files for task in tasks)),
                    "gigabytes": sum(work_of(task).size for task in tasks) / 1e9,
                    "hours": hours,
                    "gpu_hours": hours if estimator.uses_gpu(tasks[0]) else 0,
                    "basis": "; ".join(sorted({times[task].basis for task in tasks})),
                }
            )
    downloads = [task for task in graph.downloads if task in times and _is_remote(task)]
    runs = [time.seconds for task, time in times.items() if task.rule == Train.rule]
    report = estimator.script("write_tables").seconds
    return {
        "hardware": str(hardware),
        "wall_seconds": wall_seconds(times) + report if todo else 0,
        "stages": stages,
        "later": _later_rounds(graph, estimator),
        "total": {key: sum(stage[key] for stage in stages) for key in SUMS},
        "runs_per_job": graph.study.config.speed.runs_per_job,
        "advised_runs_per_job": _advised_runs_per_job(runs) if hardware.is_cluster else 1,
        "runs_done": sum(run.is_done() for run in graph.all_runs),
        "runs_planned": len(graph.all_runs),
        "to_download": sorted({task.name for task in downloads}),
        "download_gigabytes": sum(work_of(task).size for task in downloads) / 1e9,
        "sizes_unknown": sorted(
            task.name
            for task in downloads
            if isinstance(task, FetchWeights) and not task.name.startswith(tuple(NETWORKS))
        ),
    }


def _later_test_images(graph: Graph) -> list[Task[Spec]]:
    """Return the jobs that make test images for unfinished searches, whichever run wins."""
    cells = [jobs.cell for jobs in graph.cell_jobs if not jobs.is_settled]
    stylized = [graph.stylized[cell.dataset] for cell in cells if graph.stylized]
    return [*stylized, *(task for cell in cells for task in graph.probe_images_of[cell].values())]


def _later_rounds(graph: Graph, estimator: Estimator) -> dict[str, float]:
    """Estimate the most that paused runs, new settings and further seeds can add."""
    config = graph.study.config
    keys = ("cells", "search_runs", "repeats", "gpu_hours", "gigabytes", "wall_seconds")
    later = dict.fromkeys(keys, 0.0)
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
            run = replace(jobs.runs[0], since=since, until=until)
            time = estimator.time(run)
            later["wall_seconds"] += count * time.seconds * time.share
            later["gigabytes"] += count * work_of(run).size / 1e9
            if estimator.uses_gpu(run):
                later["gpu_hours"] += count * time.seconds / 3600
    return later


def _advised_runs_per_job(seconds: list[float]) -> int:
    """A job should outlast its start-up by far, and yet leave several jobs to run at once."""
    enough = JOB_SECONDS * len(seconds) / sum(seconds) if seconds else 1
    return max(1, int(min(enough, len(seconds), MAX_RUNS_PER_JOB)))


def _is_remote(task: Download | FetchWeights) -> bool:
    return isinstance(task, Download) or not (task.weights.path or shipped_file(task.name))


def plan_text(plan: dict[str, Any]) -> str:
    header = ("to do", "jobs", "files", "disk, GB", "time of the jobs", "based on")
    rows = [
        [row["stage"], *(row[key] for key in SUMS[:3]), duration(3600 * row["hours"]), row["basis"]]
        for row in (*plan["stages"], {"stage": "total", "basis": "", **plan["total"]})
    ]
    sides = ("left", "right", "right", "right", "right", "left")
    lines = [
        f"{plan['runs_done']} of {plan['runs_planned']} runs have finished.",
        f"\n{tabulate(rows, header, floatfmt=',.2f', intfmt=',', colalign=sides)}\n",
        f"Expect about {duration(plan['wall_seconds'])} on {plan['hardware']}.",
    ]
    if hours := plan["total"]["gpu_hours"]:
        lines.append(f"That is {hours:,.2f} GPU hours.")
    later, advised = plan["later"], plan["advised_runs_per_job"]
    if later["wall_seconds"]:
        gpus = f" ({later['gpu_hours']:,.1f} GPU hours)" if later["gpu_hours"] else ""
        lines.append(
            f"The search can add at most {later['search_runs']:,.0f} runs, and further seeds add "
            f"{later['repeats']:,.0f}. Including any later rungs of halving, that is "
            f"{duration(later['wall_seconds'])}{gpus} and {later['gigabytes']:,.1f} GB more."
        )
    if later["cells"]:
        lines.append("The jobs that test the best runs are not counted until their search ends.")
    if any(stage["stage"] == "train" and "guess" in stage["basis"] for stage in plan["stages"]):
        lines.append(
            "The GPU's speed is a guess. Measure it with `shapebias doctor` or "
            "`shapebias run pilot`."
        )
    if advised > 2 * plan["runs_per_job"]:
        lines.append(
            f"These runs are short. Let them share jobs: `speed: {{runs_per_job: {advised}}}`."
        )
    if plan["to_download"]:
        lines.append(
            f"Downloads take further time: {1000 * plan['download_gigabytes']:,.0f} MB, for "
            f"{', '.join(plan['to_download'])}. `shapebias run downloads` fetches them."
        )
    if plan["sizes_unknown"]:
        lines.append(f"The size and speed of {', '.join(plan['sizes_unknown'])} are a guess.")
    return "\n".join(lines)
