"""What a job is expected to cost: guessed at first, and measured once runs have finished."""

import statistics
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from shapebias.spec import paths, records
from shapebias.spec.registry.engines import ENGINES
from shapebias.study.grid import Cell

# For one data-centre GPU with 8 cores, at 224 px: a guess at the plain procedure's images a second,
# times the speed-up that docs/speed.md measured on a CPU. Nobody has measured them on a GPU.
TRAINING_SPEED, PREDICTING_SPEED, REFERENCE_STYLIZING_SPEED = 250 * 1.6, 500 * 1.6, 50
PREDICTIONS_PER_CONFLICT = 43  # growing one took as long as so many by a ResNet-34, on a CPU
MODEL_BYTES = {"resnet34": 87e6, "squeezenet1_1": 5e6, "resnet18.a1_in1k": 47e6}
OTHER_MODEL_BYTES = 100e6
CHECKPOINT_MODELS = 4  # the weights, the best ones so far, and two moments
PREDICTION_BYTES = 160  # of a row of predictions


@dataclass
class Cost:
    files: float = 2
    size: float = 0
    gpu_seconds: float = 0
    basis: str = ""


class Estimator:
    def __init__(self, image_size: int) -> None:
        self.scale = (image_size / 224) ** 2
        self._checkup = records.read_record(paths.CHECKUP)
        self._finished: dict[tuple[str, str], list[tuple[Path, records.Record]]] = defaultdict(list)

    def learn_from(self, cell: Cell, folder: Path, record: records.Record | None) -> None:
        if record and record["state"] == records.FINISHED:
            self._finished[cell.dataset, cell.model].append((folder, record))

    def _guess(self, speed: float, images: float, size: float) -> Cost:
        return Cost(5, size, images * self.scale / speed, "guess")

    def stylizing(self, engine: str, images: float, size: float) -> Cost:
        return self._guess(REFERENCE_STYLIZING_SPEED * ENGINES[engine].speed_up, images, size)

    def predicting(self, images: float, bytes_each: float = PREDICTION_BYTES) -> Cost:
        return self._guess(PREDICTING_SPEED, images, images * bytes_each)

    def synthesis_seconds(self, conflicts: float) -> float:
        """Smaller pictures are grown at 224 px."""
        return conflicts * PREDICTIONS_PER_CONFLICT * max(1, self.scale) / PREDICTING_SPEED

    def training(
        self,
        cell: Cell,
        architecture: str,
        epochs: float,
        per_epoch: float,
        span: tuple[int, int | None],
    ) -> Cost:
        """Of the part of a run between two rungs. Without the second, it runs to its end."""
        known, (since, until) = self._finished[cell.dataset, cell.model], span
        if whole := [(folder, r) for folder, r in known if not r["spec"]["max_batches"]]:
            known, epochs = whole, statistics.mean(record["epochs"] for _, record in whole)
        images = max(0, (until or epochs) - since) * per_epoch
        model = known[0][0] / records.MODEL if known else None
        size = MODEL_BYTES.get(architecture, OTHER_MODEL_BYTES)
        size = model.stat().st_size if model and model.exists() else size
        size *= 0 if since else CHECKPOINT_MODELS if until else 1
        if known:
            rate = sum(r["seconds"] for _, r in known) / sum(r["images"] for _, r in known)
            source = "finished runs" if whole else "pilot runs (epochs are a guess)"
            return Cost(6, size, images * rate, f"{source} on {known[0][1]['device']}")
        if checkup := self._checkup:
            seconds = (
                images * self.scale * (224 / checkup["size"]) ** 2 / checkup["images_per_second"]
            )
            return Cost(5, size, seconds, f"doctor: {checkup['model']} on {checkup['device']}")
        return self._guess(TRAINING_SPEED, images, size)
