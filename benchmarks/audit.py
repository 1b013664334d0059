"""Measure the CPU time of a default audit of ResNet-18, and of a second model on the same images.

The unit is ResNet-18's own forward pass at 224 px: per image, at batch 32, in float32 on one
thread. The audits run as commands, with an empty cache of conflicts, and start-up counts too.
"""

import argparse
import json
import os
import re
import resource
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import platformdirs
import torch
import torchvision
from measuring import SHAPEBIAS


@torch.no_grad()
def forward_passes() -> list[float]:
    """Return the CPU seconds of one forward pass, from each of several batches."""
    net, images, seconds = torchvision.models.resnet18().eval(), torch.rand(32, 3, 224, 224), []
    for _ in range(4):
        started = time.process_time()
        net(images)
        seconds.append((time.process_time() - started) / len(images))
    return seconds[1:]


def audit(arguments: list[str], folder: Path) -> tuple[float, dict]:
    """Run an audit whose cache and results are in `folder`, and return its CPU time and result."""
    variables = {"OMP_NUM_THREADS": "1", "XDG_CACHE_HOME": str(folder)}
    command = [*SHAPEBIAS, "audit", *arguments, "--device=cpu", "--json", "--overwrite"]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    text = subprocess.check_output([*command, f"--out={folder}/out"], env=os.environ | variables)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, json.loads(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="200 labelled images")
    parser.add_argument("first", help="a ResNet-18 for their classes")
    parser.add_argument("second", help="another ResNet-18")
    arguments, flags = parser.parse_known_args()
    torch.set_num_threads(1)
    units, runs = forward_passes(), {}
    with tempfile.TemporaryDirectory() as folder:
        downloads = Path(platformdirs.user_cache_dir("shapebias"), "fetch_weights")
        downloads.mkdir(parents=True, exist_ok=True)
        Path(folder, "shapebias").mkdir()
        Path(folder, "shapebias", downloads.name).symlink_to(downloads)
        for name in ("first", "second"):
            runs[name] = audit([getattr(arguments, name), arguments.data, *flags], Path(folder))
            units += forward_passes()
    unit, (low, high) = statistics.median(units), runs["first"][1]["intervals"]["shape_bias"]
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    result = {f"passes_{name}": round(seconds / unit) for name, (seconds, _) in runs.items()}
    result |= {"images": runs["first"][1]["n"], "conflicts": runs["first"][1]["conflicts"]}
    result |= {"interval_width": low and round(high - low, 1), "pass_ms": round(1000 * unit, 1)}
    print(json.dumps(result | {"processor": processor and processor[1]}))


if __name__ == "__main__":
    main()
