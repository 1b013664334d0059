"""This module estimates the GPU time and disk space of jobs, from finished runs or by guessing."""

import statistics
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from shapebias.spec import paths, records
from shapebias.spec.registry.engines import ENGINES
from shapebias.spec.specs import RunSpec
from shapebias.study.grid import Cell

# These speeds are in images per second at 224 px, for one data-centre GPU with 8 CPU cores. They
# are guesses for an unoptimised implementation, times the speed-up that docs/speed.md reports for a
# CPU. They have not been measured on a GPU.
TRAINING_SPEED, PREDICTING_SPEED, REFERENCE_STYLIZING_SPEED = 250 * 1.6, 500 * 1.6, 50
# On a CPU, synthesising one conflict image took as long as this many predictions by a ResNet-34.
PREDICTIONS_PER_CONFLICT = 43
MODEL_BYTES = {"resnet34": 87e6, "squeezenet1_1": 5e6, "resnet18.a1_in1k": 47e6}
OTHER_MODEL_BYTES = 100e6
# A checkpoint holds the current weights, the best weights so far, and the optimiser's two moments.
CHECKPOINT_MODELS = 4
PREDICTION_BYTES = 160  # This is the size of one row in a table of predictions.


@dataclass
class Cost:
    """This holds a job's expected number of files, bytes on disk and GPU time."""

    files: float = 2
    size: float = 0
    gpu_seconds: float = 0
    basis: str = ""  # This tells the user where the estimate of GPU time comes from.


class Estimator:
    """This estimates the cost of jobs, using measurements where there are any."""

    def __init__(self, image_size: int) -> None:
        self.scale = (image_size / 224) ** 2
        self._checkup = records.read_record(paths.CHECKUP)
        self._finished: dict[tuple[str, str, int], list[tuple[Path, records.Record]]] = defaultdict(
            list
        )

    def learn_from(self, cell: Cell, folder: Path, record: records.Record | None) -> None:
        """Use a finished run's measurements to estimate runs of the same data, model and size."""
        if record and record["state"] == records.FINISHED and record["updates"]:
            self._finished[cell.dataset, cell.model, record["spec"]["image_size"]].append(
                (folder, record)
            )

    def _guess(self, speed: float, images: float, size: float) -> Cost:
        return Cost(5, size, images * self.scale / speed, "guess")

    def stylizing(self, engine: str, images: float, size: float) -> Cost:
        return self._guess(REFERENCE_STYLIZING_SPEED * ENGINES[engine].speed_up, images, size)

    def predicting(self, images: float, bytes_each: float = PREDICTION_BYTES) -> Cost:
        return self._guess(PREDICTING_SPEED, images, images * bytes_each)

    def synthesis_seconds(self, conflicts: float) -> float:
        """Return the GPU seconds to synthesise this many images with mismatched shape and texture.

        Images smaller than 224 px are synthesised at 224 px, so they cost no less.
        """
        return conflicts * PREDICTIONS_PER_CONFLICT * max(1, self.scale) / PREDICTING_SPEED

    def training(
        self,
        cell: Cell,
        spec: RunSpec,
        epochs: float,
        per_epoch: float,
        span: tuple[int, int | None],
    ) -> Cost:
        """Return the expected cost of training a run between the two epochs in `span`.

        If the second epoch is None, the run trains to its end. The training speed is taken from
        finished runs. Without those it is taken from the benchmark in `shapebias doctor`, and
        without that it is guessed.
        """
        known, (since, until) = self._finished[cell.dataset, cell.model, spec.image_size], span
        if full_runs := [(folder, r) for folder, r in known if not r["spec"]["max_batches"]]:
            known, epochs = full_runs, statistics.mean(record["epochs"] for _, record in full_runs)
        images = max(0, (until or epochs) - since) * per_epoch
        model = known[0][0] / records.MODEL if known else None
        size = MODEL_BYTES.get(spec.model.architecture, OTHER_MODEL_BYTES)
        size = model.stat().st_size if model and model.exists() else size
        size *= 0 if since else CHECKPOINT_MODELS if until else 1
        if known:
            per_image = sum(r["seconds"] for _, r in known) / sum(r["images"] for _, r in known)
            source = "finished runs" if full_runs else "pilot runs (epochs are a guess)"
            return Cost(6, size, images * per_image, f"{source} on {known[0][1]['device']}")
        images *= (spec.image_size / 224) ** 2 / self.scale  # A variant may have its own size.
        if checkup := self._checkup:
            seconds = (
                images * self.scale * (224 / checkup["size"]) ** 2 / checkup["images_per_second"]
            )
            return Cost(5, size, seconds, f"doctor: {checkup['model']} on {checkup['device']}")
        return self._guess(TRAINING_SPEED, images, size)
