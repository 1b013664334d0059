"""What a study still has to do, and what that will cost."""

import statistics
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tabulate import tabulate

from shapebias.study import paths, records, search
from shapebias.study.graph import Graph
from shapebias.study.regimes import REGIMES
from shapebias.study.tasks import Task, walk

TRAIN_SHARE, TEST_SHARE = 0.64, 0.2
# For one data-centre GPU with 8 cores, at 224 px: a guess at the plain procedure's images a second,
# times the speed-up that docs/speed.md measured on a CPU. Nobody has measured them on a GPU.
GUESSED_IMAGES_PER_SECOND = {
    "train": 250 * 1.6,
    "predict": 500 * 1.6,
    "vgg": 50 * 2.3,
    "compact": 50 * 17,
}
GUESSED_MODEL_BYTES = {"resnet34": 87e6, "squeezenet1_1": 5e6, "resnet18.a1_in1k": 47e6}
OTHER_MODEL_BYTES = 100e6
PROBE_CONDITIONS = 10  # on average
STYLIZED_BYTES_PER_PIXEL = 0.6


@dataclass
class Cost:
    files: float = 2
    size: float = 0
    gpu_seconds: float = 0
    basis: str = ""


class Estimator:
    def __init__(self, graph: Graph) -> None:
        self.study = graph.study
        self.scale = (graph.study.config.train.image_size / 224) ** 2
        self.measured: dict[tuple[str, str], list[tuple[Task, records.Record]]] = defaultdict(list)
        for run in (*graph.all_runs, *graph.pilots):
            if (record := run.record()) and record["state"] == records.FINISHED:
                self.measured[run.subject.dataset, run.subject.model].append((run, record))

    def cost(self, task: Task) -> Cost:
        study = self.study
        if task.rule == "train":
            return self._run(task)
        if task.rule in ("download", "render"):
            pictures = study.datasets[task.subject] if task.subject else study.paintings
            return Cost(pictures.count, pictures.size)
        if task.rule == "fetch_weights":
            return Cost(size=GUESSED_MODEL_BYTES.get(task.spec.architecture, OTHER_MODEL_BYTES / 2))
        if task.rule == "pack":
            return Cost(4, study.datasets[task.subject].size)
        if task.rule == "style_bank":
            paintings = study.paintings.count / task.subject[1]
            return self._guess(task.spec.engine, paintings, 4096 * paintings)
        if task.rule == "stylize":
            count = study.datasets[task.needs["photos"].subject].count / task.subject[1]
            size = count * STYLIZED_BYTES_PER_PIXEL * study.config.train.image_size**2
            return self._guess(task.spec.bank.engine, count, size)
        if task.rule == "predict":
            count = 2 * TEST_SHARE * study.datasets[task.subject.dataset].count
            return self._guess("predict", count, 160 * count)
        if task.rule == "probe_images":
            count = self._probe_images(task)
            return self._guess("predict", count, count * 1e5 * self.scale)
        if task.rule == "probe":
            shown = (need for need in task.needs.values() if need.rule == "probe_images")
            count = sum(map(self._probe_images, shown))
            if "separability" in study.config.probes:  # both domains, to fit and to test
                photos = study.datasets[task.subject.dataset].count
                limit = study.config.probe_limit("separability")
                count += 2 * sum(min(limit, share * photos) for share in (TRAIN_SHARE, TEST_SHARE))
            return self._guess("predict", count, 160 * count)
        return Cost(1)

    def _probe_images(self, task: Task) -> float:
        photos = self.study.datasets[task.needs["photos"].subject].count
        return PROBE_CONDITIONS * float(min(task.spec.most, TEST_SHARE * photos))

    def _guess(self, work: str, images: float, size: float) -> Cost:
        return Cost(5, size, images * self.scale / GUESSED_IMAGES_PER_SECOND[work], "guess")

    def _run(self, task: Task) -> Cost:
        cell, spec = task.subject, task.spec
        per_epoch = TRAIN_SHARE * self.study.datasets[cell.dataset].count
        per_epoch *= len(REGIMES[spec.regime].domains) ** (not spec.equal_updates)
        # A run cannot stop before its patience is spent; guess that it improves for as long.
        epochs = min(spec.max_epochs, 2 * spec.patience)
        known = self.measured[cell.dataset, cell.model]
        if not known:
            size = GUESSED_MODEL_BYTES.get(spec.model.architecture, OTHER_MODEL_BYTES)
            return self._guess("train", epochs * per_epoch, size)
        whole = [(run, record) for run, record in known if run.rule == "train"]
        if whole:
            known, epochs = whole, statistics.mean(record["epochs"] for _, record in whole)
        rate = sum(r["seconds"] for _, r in known) / sum(r["images"] for _, r in known)
        run, record = known[0]
        model = run.folder / records.MODEL
        source = "finished runs" if whole else "pilot runs (epochs are a guess)"
        size = model.stat().st_size if model.exists() else OTHER_MODEL_BYTES
        return Cost(6, size, epochs * per_epoch * rate, f"{source} on {record['device']}")


def study_plan(graph: Graph) -> dict[str, Any]:
    estimator = Estimator(graph)
    todo = [task for task, done in walk(graph.goals) if not done]
    stages = []
    for rule in paths.OUTPUTS:
        if costs := [estimator.cost(task) for task in todo if task.rule == rule]:
            stages.append(
                {
                    "stage": rule,
                    "jobs": len(costs),
                    "files": round(sum(cost.files for cost in costs)),
                    "gigabytes": sum(cost.size for cost in costs) / 1e9,
                    "gpu_hours": sum(cost.gpu_seconds for cost in costs) / 3600,
                    "basis": "; ".join(sorted({cost.basis for cost in costs})),
                }
            )
    keys = ("jobs", "files", "gigabytes", "gpu_hours")
    downloads = [task for task in todo if task in graph.downloads and _is_remote(task)]
    return {
        "stages": stages,
        "later": _later_rounds(graph, estimator),
        "total": {key: sum(stage[key] for stage in stages) for key in keys},
        "runs_done": sum(Path(run.output).exists() for run in graph.all_runs),
        "runs_planned": len(graph.all_runs),
        "to_download": sorted(task.wildcards["key"].rpartition("-")[0] for task in downloads),
    }


def _later_rounds(graph: Graph, estimator: Estimator) -> dict[str, float]:
    """What unsettled cells can still add: the most that a search tries, and the repeats."""
    config = graph.study.config
    later = dict.fromkeys(("search_runs", "repeats", "gpu_hours", "gigabytes"), 0.0)
    for course in (course for course in graph.courses if not course.is_settled):
        steps = (config.search.rounds + 1 - len(course.rounds)) * search.most_steps(course.free)
        repeats, cost = len(config.grid.seeds) - 1, estimator.cost(course.runs[0])
        runs = steps + repeats
        added = (steps, repeats, runs * cost.gpu_seconds / 3600, runs * cost.size / 1e9)
        later = {key: later[key] + more for key, more in zip(later, added, strict=True)}
    return later


def _is_remote(task: Task) -> bool:
    if task.rule == "download":
        return True
    return not task.subject.path and not task.subject.title.startswith("shipped")


def plan_text(plan: dict[str, Any]) -> str:
    keys = ("stage", "jobs", "files", "gigabytes", "gpu_hours", "basis")
    header = ("to do", "jobs", "files", "disk, GB", "GPU hours", "hours come from")
    rows = [
        [row.get(key) for key in keys]
        for row in (*plan["stages"], {"stage": "total", **plan["total"]})
    ]
    lines = [
        f"{plan['runs_done']} of {plan['runs_planned']} runs have finished.",
        "",
        tabulate(rows, header, floatfmt=",.2f", intfmt=","),
        "",
        "Files and disk are estimates.",
    ]
    if (later := plan["later"])["gpu_hours"]:
        lines.append(
            f"The search can add at most {later['search_runs']:,.0f} runs, and further seeds add "
            f"{later['repeats']:,.0f}: {later['gpu_hours']:,.1f} GPU hours and "
            f"{later['gigabytes']:,.1f} GB more. Their cells' test jobs are not yet counted."
        )
    if any(stage["stage"] == "train" and stage["basis"] == "guess" for stage in plan["stages"]):
        lines.append("The hours are a guess. Run the `pilot` target to measure your hardware.")
    if plan["to_download"]:
        names = ", ".join(plan["to_download"])
        lines.append(
            f"Not yet downloaded, and so not checked: {names}. See the `downloads` target."
        )
    return "\n".join(lines)
