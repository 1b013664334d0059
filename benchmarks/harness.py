"""The options, timing and output of the benchmarks that need neither Snakemake nor a network."""

import argparse
import json
import os
import resource
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import torch

from shapebias.common.hardware.devices import choose_device, describe_device
from shapebias.common.parallel import thread_count
from shapebias.data.io.trees import Folder


def options(description: str, images: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, metavar="DATA", help="a folder of images")
    parser.add_argument("--images", type=int, default=images, help="the most images to use")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--device", type=choose_device, default="auto")
    parser.add_argument("--workers", type=int, default=thread_count(), help="how many cores to use")
    return parser


def parse(parser: argparse.ArgumentParser) -> argparse.Namespace:
    arguments = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = str(arguments.workers)
    torch.set_num_threads(arguments.workers)
    return arguments


def image_paths(arguments: argparse.Namespace) -> list[Path]:
    """Return the paths of at most `--images` images, spread evenly over the data folder."""
    names = Folder(arguments.data).images
    if not names:
        raise SystemExit(f"{arguments.data} holds no images.")
    chosen = names[:: max(1, len(names) // arguments.images)][: arguments.images]
    return [arguments.data.resolve() / name for name in chosen]


def time_in_turns(
    arguments: argparse.Namespace, images: int, **variants: Callable[[], object]
) -> dict[str, list[float]]:
    """Time several implementations, and return the images per second of each in every round.

    The implementations take turns, after a warm-up round that is not counted.
    """
    speeds: dict[str, list[float]] = {name: [] for name in variants}
    for number in range(arguments.rounds + 1):
        for name in list(variants)[:: -1 if number % 2 else 1]:
            started = time.perf_counter()
            variants[name]()
            if arguments.device.type == "cuda":
                torch.cuda.synchronize()
            speeds[name].append(images / (time.perf_counter() - started))
        rounded = ", ".join(f"{name} {values[-1]:.1f}" for name, values in speeds.items())
        print(f"{f'round {number}' if number else 'warm-up'}: {rounded} images/s", flush=True)
    return {name: values[1:] for name, values in speeds.items()}


def compare(ours: list[float], baseline: list[float]) -> dict[str, object]:
    """Return our median speed-up over the baseline, its range, and both median speeds."""
    ratios = [mine / theirs for mine, theirs in zip(ours, baseline, strict=True)]
    return {
        "ratio": round(statistics.median(ratios), 2),
        "spread": [round(min(ratios), 2), round(max(ratios), 2)],
        "images_per_second": round(statistics.median(ours), 2),
        "baseline_images_per_second": round(statistics.median(baseline), 2),
    }


def finish(arguments: argparse.Namespace, result: dict[str, object]) -> None:
    """Print a benchmark's result as one line of JSON, with the peak memory and the device."""
    memory = {"peak_memory_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024}
    if arguments.device.type == "cuda":
        memory["peak_device_memory_mb"] = torch.cuda.max_memory_allocated() // 2**20
    machine = {"device": describe_device(arguments.device), "workers": arguments.workers}
    print(json.dumps(result | memory | machine))


def peak_gmacs(device: torch.device) -> float:
    """Return the device's peak float32 speed on a large convolution, in GMAC per second."""
    layer = torch.nn.Conv2d(256, 256, 3, padding=1).to(device, memory_format=torch.channels_last)
    batch = torch.randn(16, 256, 56, 56, device=device).to(memory_format=torch.channels_last)
    seconds = []
    for _ in range(8):
        started = time.perf_counter()
        with torch.inference_mode():
            layer(batch)[0, 0, 0, 0].item()
        seconds.append(time.perf_counter() - started)
    return round(batch.numel() * 256 * 9 / min(seconds) / 1e9, 1)
