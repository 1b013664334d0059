"""Plants known shifts in real images, and checks that the experiment on causes names them.

    python benchmarks/causes.py RUN IMAGES

RUN is a trained run or an export. IMAGES has a folder for each class, with images that the model
has not seen. One random half is the source. The other half gets each shift in turn, made with
Pillow and NumPy instead of the experiment's own edits.
"""

import io
import random
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageFilter

import shapebias
from shapebias.data.splits.partition import Sample
from shapebias.evaluation.causes.evidence import explain
from shapebias.evaluation.causes.experiment import Drawn, Experiment

Plant = Callable[[Image.Image], Image.Image]


def shrunk(image: Image.Image, **padding: object) -> Image.Image:
    small = np.asarray(image.resize([round(0.6 * side) for side in image.size]))
    rows, columns = image.height - small.shape[0], image.width - small.shape[1]
    margins = ((rows // 2, rows - rows // 2), (columns // 2, columns - columns // 2), (0, 0))
    return Image.fromarray(np.pad(small, margins, **padding))


def enlarged(image: Image.Image) -> Image.Image:
    left, top = (side * (1 - 1 / 1.8) / 2 for side in image.size)
    return image.resize(image.size, box=(left, top, image.width - left, image.height - top))


def tinted(image: Image.Image) -> Image.Image:
    return Image.fromarray((np.asarray(image) * [1.15, 0.9, 0.6]).clip(0, 255).astype(np.uint8))


PLANTS: dict[str, Plant] = {
    "none": lambda image: image,
    "scale 0.6, edges repeated": lambda image: shrunk(image, mode="edge"),
    "scale 0.6, on black": shrunk,
    "scale 1.8": enlarged,
    "colour cast": tinted,
    "sharpness": lambda image: image.filter(ImageFilter.GaussianBlur(min(image.size) / 50)),
}


def main(run: str, images: str) -> None:
    model, passes = shapebias.load(run), 0
    files = sorted(Path(images).glob("*/*"))
    random.Random(0).shuffle(files)

    def predict(batch: torch.Tensor) -> list[str]:
        nonlocal passes
        passes += len(batch)
        return [model.classes[n] for n in model(batch).argmax(dim=1).tolist()]

    def drawn(paths: list[Path], plant: Plant) -> Drawn:
        def load(samples: list[Sample]) -> dict[str, bytes]:
            buffers = {sample.path: io.BytesIO() for sample in samples}
            for path, buffer in buffers.items():
                plant(Image.open(path).convert("RGB")).save(buffer, "PNG", compress_level=0)
            return {path: buffer.getvalue() for path, buffer in buffers.items()}

        samples = [
            Sample(p.name, str(p), p.parent.name, "", "", p.name, cluster=str(p)) for p in paths
        ]
        return Drawn(samples, load, model.preprocessing.framing)

    source = drawn(files[::2], PLANTS["none"])
    print(f"{'Planted':28}{'Drop':>6}{'Left':>6}{'Passes':>8}{'CPU s':>7}  Named")
    for name, plant in PLANTS.items():
        shifted, passes, started = drawn(files[1::2], plant), 0, time.process_time()
        trial = Experiment(predict, source, torch.device("cpu")).on(shifted)
        found, seconds = (
            explain(trial.differences, trial.predictions),
            time.process_time() - started,
        )
        named = ", ".join(f"{cause.name} {cause.size:g}" for cause in found.named)
        print(
            f"{name:28}{found.drop:6.0f}{found.unexplained:6.0f}{passes:8}{seconds:7.1f}  {named}"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
