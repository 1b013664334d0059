"""Compare the CPU time of whole studies with that of fastai, and of timm with scikit-learn.

All sides get the same images and split, and start as new processes. Ours start with an empty cache
and end with the report. Downloads are made beforehand. fastai must be on the import path.
"""

import argparse
import csv
import json
import os
import sys
import tempfile
from pathlib import Path

import yaml
from measuring import SHAPEBIAS, Measured, measure, use_cores

from shapebias.common.parallel import usable_cores
from shapebias.spec.registry.model_sources import DINO, TEACHER_SIZE

SCRIPTS = Path(__file__).resolve().parent / "peer_scripts"
DOWNLOAD = "import sys, timm; [timm.create_model(name, True) for name in sys.argv[1:]]"


def read_rows(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


def timed(run: Measured, facts: dict) -> dict:
    rounded = {key: round(value, 1) for key, value in facts.items()}
    return {"cpu_seconds": run.cpu_seconds, "seconds": run.seconds, **rounded}


def ours(folder: Path, study: dict, cores: int) -> dict:
    """Run a study of one run. `curve` has the CPU seconds and validation accuracy by epoch."""
    folder.mkdir()
    (folder / "study.yaml").write_text(yaml.safe_dump(study))
    curve: list[tuple[float, float]] = []

    def note_epochs(cpu_seconds: float) -> None:
        for history in folder.glob("results/runs/*/*/*/*/*/history.csv"):
            new = read_rows(history)[len(curve) :]
            curve.extend((round(cpu_seconds, 1), round(float(row["val_top1"]), 1)) for row in new)

    run = measure([*SHAPEBIAS, "run", f"--cores={cores}"], folder, watch=note_epochs)
    (row,) = read_rows(folder / "results/tables/summary.csv")
    record = json.loads((folder / row["run"] / "run.json").read_text())
    facts = {"updates": record["updates"], "val": record["val_top1"]}
    return timed(run, facts | {"test": float(row["base_top1"])}) | {"curve": curve}


def peer(script: str, data: Path, folder: Path, *arguments: object) -> dict:
    """Run a peer's script on the split of the study in `folder`."""
    (manifest,) = folder.glob("results/data/*/manifest.csv")
    run = measure([sys.executable, SCRIPTS / script, data, manifest, *map(str, arguments)], folder)
    return timed(run, json.loads(run.output.splitlines()[-1]))


def fine_tuned(data: Path, folder: Path, first: dict, cores: int) -> dict:
    """Compare `base` with fastai: on the same work, and with the first study's recipe."""
    (model,), recipe = first["grid"]["models"], first["train"]
    study = {"datasets": first["datasets"], "grid": first["grid"] | {"regimes": ["base"]}}
    quick = ours(folder / "first", study | {"train": recipe}, cores)
    size, batch, epochs = recipe["image_size"], recipe["batch_size"], len(quick["curve"])
    fastai = peer("fine_tune.py", data, folder / "first", model, size, batch, epochs)
    plain = {"image_size": size, "batch_size": batch, "max_epochs": epochs, "patience": epochs}
    same = ours(folder / "same", study | {"train": plain}, cores)
    reached = next((cpu for cpu, top1 in quick["curve"] if top1 >= fastai["val"]), None)
    return {
        "ratio": round(same["cpu_seconds"] / fastai["cpu_seconds"], 2),
        "first_study_ratio": round(quick["cpu_seconds"] / fastai["cpu_seconds"], 2),
        "ratio_to_accuracy": reached and round(reached / fastai["cpu_seconds"], 2),
        "fastai": fastai,
        "same_work": same,
        "first_study": quick | {"recipe": recipe},
    }


def frozen(data: Path, folder: Path, first: dict, cores: int) -> dict:
    grid = {"datasets": first["grid"]["datasets"], "models": [DINO], "regimes": ["frozen"]}
    study = {"datasets": first["datasets"], "grid": grid, "train": {"image_size": TEACHER_SIZE}}
    own = ours(folder / "frozen", study, cores)
    script = peer("linear_head.py", data, folder / "frozen", DINO, TEACHER_SIZE)
    ratio = round(own["cpu_seconds"] / script["cpu_seconds"], 2)
    return {"ratio": ratio, "script": script, "ours": own}


def main(folder: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of images for each class")
    parser.add_argument("--cores", type=int, default=usable_cores())
    parser.add_argument("--only", choices=["fine_tuned", "frozen"])
    arguments = parser.parse_args()
    data = arguments.data.resolve()
    use_cores(arguments.cores)
    measure([*SHAPEBIAS, "init", "new", "--data", data, "--no-gpu"], folder)
    first = yaml.safe_load((folder / "new/study.yaml").read_text())
    measure([sys.executable, "-c", DOWNLOAD, DINO, *first["grid"]["models"]], folder)
    os.environ["HF_HUB_OFFLINE"] = "1"
    for compare in (fine_tuned, frozen):
        if arguments.only in (None, compare.__name__):
            result = compare(data, folder, first, arguments.cores)
            print(json.dumps({compare.__name__: result}), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
