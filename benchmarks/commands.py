"""Time each command, start-up included, on an even sample of a folder of labelled images.

The studies have one run of the first study's network and `train:` block. The audit gets that run's
test images, and finds no conflicts in its cache.
"""

import argparse
import csv
import json
import os
import shutil
import tempfile
from pathlib import Path

import platformdirs
import yaml
from huggingface_hub.constants import HF_HOME
from measuring import SHAPEBIAS, measure, use_cores

from shapebias.common.parallel import usable_cores
from shapebias.data.io.trees import Folder
from shapebias.data.synthetic.paintings import render_paintings

PAINTINGS = 20


def copy_images(source: Path, names: list[str], folder: Path) -> None:
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source / name, folder / name)


def keep_only_downloads(cache: Path) -> None:
    """Give the commands a user's cache that holds nothing but downloaded weights."""
    downloads = platformdirs.user_cache_path("shapebias") / "fetch_weights"
    downloads.mkdir(parents=True, exist_ok=True)
    (cache / "shapebias").mkdir(parents=True)
    (cache / "shapebias" / downloads.name).symlink_to(downloads)
    os.environ.update(XDG_CACHE_HOME=str(cache), HF_HOME=HF_HOME)
    os.environ.setdefault("MPLCONFIGDIR", str(platformdirs.user_cache_path("matplotlib")))


def time_commands(folder: Path, cores: int) -> None:
    """Time the commands on the images in `folder/images`, and print a line of JSON for each."""

    def timed(title: str, *arguments: object, place: str = ".") -> None:
        run = measure([*SHAPEBIAS, *map(str, arguments)], folder / place)
        facts = {"cpu_seconds": run.cpu_seconds, "seconds": run.seconds, "mb": run.megabytes}
        print(json.dumps({"command": title, **facts}), flush=True)

    images, run = folder / "images", ["run", f"--cores={cores}"]
    timed("init", "init", "first", "--data", images, "--no-gpu")
    timed("plan", "plan", "--profile=profiles/workstation", place="first")
    first = yaml.safe_load((folder / "first/study.yaml").read_text())
    for place, regime in (("splits", "base"), ("frozen", "frozen"), ("fine-tuned", "base")):
        study = {key: first[key] for key in ("datasets", "train")}
        study["grid"] = first["grid"] | {"regimes": [regime]}
        (folder / place).mkdir()
        (folder / place / "study.yaml").write_text(yaml.safe_dump(study))
        timed(f"run, {place}", *run, "splits" if place == "splits" else "all", place=place)
    timed("run, nothing to do", *run, place="fine-tuned")
    (model,) = folder.glob("fine-tuned/results/runs/*/*/*/*/seed0")
    (manifest,) = folder.glob("fine-tuned/results/data/*/manifest.csv")
    rows = csv.DictReader(manifest.read_text(encoding="utf-8").splitlines())
    tested = [row["path"] for row in rows if row["split"] == "test"]
    copy_images(images, tested, folder / "tested")
    timed("predict, one image", "predict", model, images / tested[0])
    timed("predict", "predict", model, images)
    timed("export", "export", model, "exported")
    timed("export --onnx", "export", model, "onnx", "--onnx")
    render_paintings(folder / "paintings", PAINTINGS)
    timed("stylize", "stylize", images, "stylized", "--styles=paintings", "--engine=compact")
    timed(f"audit, {len(tested)} images", "audit", model, "tested")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="images whose paths give their labels")
    parser.add_argument("--images", type=int, default=100, help="the most images to use")
    parser.add_argument("--cores", type=int, default=usable_cores())
    options = parser.parse_args()
    names = Folder(options.data).images
    count = min(options.images, len(names))
    with tempfile.TemporaryDirectory() as scratch:
        chosen = [names[number * len(names) // count] for number in range(count)]
        copy_images(options.data, chosen, Path(scratch, "images"))
        keep_only_downloads(Path(scratch, "cache"))
        use_cores(options.cores)
        print(f"{count} images", flush=True)
        time_commands(Path(scratch), options.cores)
