"""Compare the speed of our data loader with torchvision's PIL transforms in a DataLoader.

Both apply the paper's augmentation for Dogs vs. Cats.
"""

import argparse
import os
import tempfile
from collections import deque
from itertools import count
from pathlib import Path

import harness
import torch
import training_data
from torch.utils._python_dispatch import TorchDispatchMode

from shapebias.common.parallel import ordered_map
from shapebias.data.io.images import decode
from shapebias.data.loading.batches import Subset
from shapebias.data.loading.loader import BatchLoader
from shapebias.spec.constants import DEVICE, STREAM


class CountLaunches(TorchDispatchMode):
    """This context manager counts PyTorch operations, as an estimate of GPU kernel launches."""

    launches = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.launches += 1
        return function(*args, **kwargs or {})


def host_ratio(arguments: argparse.Namespace, subset: Subset) -> dict[str, object]:
    """Compare the work of one CPU core when images are streamed to a GPU and when they stay on it.

    Without a GPU, each kernel launch of a batch is replaced by an addition of two numbers on the
    CPU.
    """
    spec, device, epochs = training_data.run_spec("resnet18"), arguments.device, count()
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    streamed, kept = (
        BatchLoader(spec, subset, subset, device, place) for place in (STREAM, DEVICE)
    )
    assert kept.place == DEVICE, kept.reason
    with CountLaunches() as counter:
        next(kept.training(subset.epoch(0, 0, training_data.BATCH), 0))
    if device.type == "cpu":
        streamed.device = torch.device(
            "meta"
        )  # The loader then leaves colour jitter to the device.
    one = torch.ones(1)

    def epoch_of(loader: BatchLoader) -> None:
        groups = subset.epoch(0, epoch := next(epochs), training_data.BATCH)
        if loader.device.type == "cpu":
            for group in groups:
                loader.draw(group, epoch)
                for _ in range(counter.launches):
                    one + one
        else:
            for batch in loader.training(groups, epoch):
                batch.to(device) if device.type == "cuda" else None

    variants = {"kept": lambda: epoch_of(kept), "streamed": lambda: epoch_of(streamed)}
    result = harness.compare(
        *harness.time_in_turns(arguments, len(subset.examples), **variants).values()
    )
    return {f"host_{key}": value for key, value in result.items()} | {"launches": counter.launches}


def main(folder: Path) -> None:
    arguments = harness.parse(harness.options(__doc__, images=1280))
    device, paths, epochs = arguments.device, harness.image_paths(arguments), count()
    subset = training_data.our_subset(arguments.data, paths, folder)
    plain = training_data.plain_loader(paths, True, arguments.workers, device)
    mean = std = torch.full((3, 1, 1), 0.5, device=device)
    print(f"Loading {len(paths)} images as normalised float batches on the {device.type}.")

    def ours() -> None:
        epoch = next(epochs)
        groups = subset.epoch(0, epoch, training_data.BATCH)
        for batch in subset.augmented(groups, training_data.DVC, 0, epoch, device):
            batch.to(device).images.sub_(mean).div_(std)

    def baseline() -> None:
        for images, _ in plain:
            images.to(device, non_blocking=True)

    def decoding_alone() -> None:
        shards = subset.shards["base"]
        deque(ordered_map(lambda e: decode(shards[e.sample.id]).size, subset.examples), 0)

    speeds = harness.time_in_turns(
        arguments, len(paths), ours=ours, baseline=baseline, decoding=decoding_alone
    )
    limit = {"decoding_alone_images_per_second": round(max(speeds["decoding"]))}
    result = harness.compare(speeds["ours"], speeds["baseline"]) | limit
    harness.finish(arguments, result | host_ratio(arguments, subset))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
