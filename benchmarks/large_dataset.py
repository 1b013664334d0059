"""Measure how time and memory grow with a dataset's size, and how fast oversized input fails.

The images are small and synthetic, so the results show the overhead for each file and the cost of
bookkeeping.
"""

import argparse
import contextlib
import io
import json
import struct
import sys
import tempfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tifffile
import torch
import torchvision
import yaml
from measuring import SHAPEBIAS, Measured, measure
from PIL import Image

from shapebias.spec.config.validation import validate
from shapebias.study.graph import Graph
from shapebias.study.inputs.identify import identify
from shapebias.study.stages import STAGES
from shapebias.study.storage import frozen_files
from shapebias.study.tasks import walk

GRID = {"datasets": ["photos"], "models": ["squeezenet1_1"], "regimes": ["mixed"], "gamma": [0.5]}
GRID |= {"learning_rates": [[1e-3, 1e-4]], "weight_decay": [0]}
SPLITS = [*SHAPEBIAS, "run", "splits", "--cores=2"]
MEMORY_CAP = ["prlimit", f"--data={2 * 10**9}"]
# These are the words with which each kind of oversized input must be refused.
CAUSES = {
    "pixels": "is over 1,000,000,000 pixels",
    "pages": "more pages than the limit",
    "rows": "more than 2,000,000 entries",
    "archive": "unpacks to more than",
}


def noise(folder: Path, images: int) -> None:
    """Write small JPEG images of random noise into ten class folders."""
    random = np.random.default_rng(0)
    for number in range(images):
        path = folder / f"{number % 10}/{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 256, (8, 8, 3), np.uint8)).resize((64, 64)).save(path)


def study_of(folder: Path, images: int, **config: object) -> dict:
    """Write a synthetic dataset and its study file into a folder, and return the study's config."""
    noise(folder / "photos", images)
    folder.mkdir(parents=True, exist_ok=True)
    config = {"datasets": {"photos": {"path": "photos"}}, "grid": GRID, **config}
    (folder / "study.yaml").write_text(yaml.safe_dump(config))
    return config


def parquet_of(folder: Path, rows: int) -> None:
    """Write a study whose dataset is one Parquet file of noise, with images of about 10 kB."""
    study_of(folder, 0, datasets={"photos": {"path": "train.parquet"}})
    random = np.random.default_rng(0)

    def row(number: int) -> dict:
        image = Image.fromarray(random.integers(0, 256, (8, 8, 3), np.uint8)).resize((64, 64))
        image.save(data := io.BytesIO(), "jpeg", comment=random.bytes(8000))
        return {"image": {"bytes": data.getvalue(), "path": None}, "label": number % 10}

    schema = pa.Table.from_pylist([row(0)]).schema
    with pq.ParquetWriter(folder / "train.parquet", schema) as writer:
        for start in range(0, rows, 10_000):
            part = [row(number) for number in range(start, min(rows, start + 10_000))]
            writer.write_table(pa.Table.from_pylist(part, schema))


def packing(folder: Path, images: int, write: Callable[[Path, int], object] = study_of) -> dict:
    """Measure the packing of a dataset at the given size and at a tenth of that size."""
    results = {}
    for count in (images // 10, images):
        write(folder / str(count), count)
        results[count] = measure(SPLITS, folder / str(count))[:2]
    ratio = round(results[images][0] / results[images // 10][0], 1)
    return {"seconds_and_mb": results, "time_ratio": ratio}


def refusals(folder: Path) -> dict:
    """Measure the time and memory that it takes to reject input that is past each size limit."""
    for name in ("pixels", "pages"):
        study_of(folder / name, 100, datasets={"photos": {"path": "photos", "max_rejected": 0}})
    data = io.BytesIO()
    Image.new("L", (1, 1)).save(data, "png")
    png = bytearray(data.getvalue())
    png[16:24] = struct.pack(">II", 100_000, 100_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (folder / "pixels/photos/0/huge.png").write_bytes(png)
    stack = np.zeros((20_000, 2, 5), np.uint8)
    tifffile.imwrite(folder / "pages/photos/0/long.tif", stack, metadata=None)
    study_of(folder / "rows", 0, datasets={"photos": {"path": "train.parquet"}})
    rows = pa.Table.from_pylist([{"image": {"bytes": data.getvalue()}, "label": 0}])
    pq.write_table(rows.take(np.zeros(3_000_000, int)), folder / "rows/train.parquet")
    study_of(folder / "archive", 0, datasets={"photos": {"path": "bomb.zip"}})
    with zipfile.ZipFile(folder / "archive/bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for number in range(21):
            archive.writestr(f"cat/{number}.jpg", bytes(10**8))
    results = {}
    for name, cause in CAUSES.items():
        result = measure([*MEMORY_CAP, *SPLITS], folder / name, fails=True)
        if cause not in result.output:
            raise SystemExit(f"The input was refused for another reason: {result.output}")
        results[name] = result[:2]
    return results


def jobs_of(folder: Path, images: int, styles: dict) -> dict[str, list[Measured]]:
    """Run each job of a small study in its own process, and return the measurements by rule.

    This downloads resnet18.a1_in1k, which the compact style-transfer engine needs.
    """
    raw = study_of(
        folder,
        images,
        styles=styles | {"engine": "compact"},
        models={"squeezenet1_1": {"weights": "random.pth"}},
        train={"image_size": 64, "max_epochs": 1},
    )
    torch.save(torchvision.models.squeezenet1_1().state_dict(), folder / "random.pth")
    with contextlib.chdir(folder):
        graph = Graph(identify(validate(raw)))
        frozen_files.freeze(graph.study)
        jobs = [task for task, done in walk(graph.all_runs) if not done]
    results = defaultdict(list)
    for task in sorted(jobs, key=lambda task: list(STAGES).index(task.rule)):
        command = [sys.executable, "-m", "shapebias.jobs", task.output]
        results[task.rule].append(measure(command, folder))
    return results


def stylizing_and_training(folder: Path) -> dict:
    results: dict = {"stylize": {}, "train": {}}
    for count in (1000, 10_000):
        jobs = jobs_of(folder / f"study{count}", count, {"render": 20})
        for rule, sizes in results.items():
            sizes[count] = {
                "ms_per_image": round(1000 * sum(job.seconds for job in jobs[rule]) / count, 1),
                "mb": max(job.megabytes for job in jobs[rule]),
            }
    return results


def banks(folder: Path, paintings: int) -> dict:
    """Measure the peak memory of computing the paintings' style statistics, and of using them."""
    results = {}
    for count in (paintings // 10, paintings):
        noise(folder / f"bank{count}/paintings", count)
        jobs = jobs_of(folder / f"bank{count}", 1000, {"path": "paintings"})
        results[count] = {
            "shards": len(jobs["style_bank"]),
            "build_mb": max(job.megabytes for job in jobs["style_bank"]),
            "read_mb": max(job.megabytes for job in jobs["stylize"]),
        }
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=100_000)
    parser.add_argument("--paintings", type=int, default=80_000)
    sizes = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        result = {
            "packing": packing(scratch, sizes.images),
            "parquet": packing(scratch / "parquet", sizes.images, parquet_of),
            "refusal_seconds_and_mb": refusals(scratch),
            "bank": banks(scratch, sizes.paintings),
        }
        print(json.dumps(result | stylizing_and_training(scratch)))
