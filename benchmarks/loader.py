"""Our loader against torchvision's PIL transforms in a DataLoader, with DvC's augmentation."""

import argparse
import os
import tempfile
from collections import deque
from itertools import count
from pathlib import Path

import feeds
import harness
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from shapebias.common.parallel import ordered_map
from shapebias.data.io.images import decode
from shapebias.data.loading.batches import Subset
from shapebias.data.loading.loader import BatchLoader
from shapebias.spec.constants import DEVICE, STREAM


class CountLaunches(TorchDispatchMode):
    launches = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.launches += 1
        return function(*args, **kwargs or {})


def host_ratio(arguments: argparse.Namespace, subset: Subset) -> dict[str, object]:
    """The host's work for a GPU, on one core: streaming, against keeping the images there.

    Without a GPU, each operation that a batch would launch is a sum of two numbers on the CPU.
    """
    spec, device, epochs = feeds.run_spec("resnet18"), arguments.device, count()
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    streamed, kept = (
        BatchLoader(spec, subset, subset, device, place) for place in (STREAM, DEVICE)
    )
    assert kept.place == DEVICE, kept.reason
    with CountLaunches() as counter:
        next(kept.training(subset.epoch(0, 0, feeds.BATCH), 0))
    if device.type == "cpu":
        streamed.device = torch.device("meta")  # so that it leaves the colour work to the device
    one = torch.ones(1)

    def epoch_of(loader: BatchLoader) -> None:
        groups = subset.epoch(0, epoch := next(epochs), feeds.BATCH)
        if loader.device.type == "cpu":
            for group in groups:
                loader.draw(group, epoch)
                for _ in range(counter.launches):
                    one + one
        else:
            for batch in loader.training(groups, epoch):
                batch.to(device) if device.type == "cuda" else None

    sides = {"kept": lambda: epoch_of(kept), "streamed": lambda: epoch_of(streamed)}
    result = harness.compare(*harness.race(arguments, len(subset.examples), **sides).values())
    return {f"host_{key}": value for key, value in result.items()} | {"launches": counter.launches}


def main(folder: Path) -> None:
    arguments = harness.parse(harness.options(__doc__, images=1280))
    device, photos, epochs = arguments.device, harness.photos(arguments), count()
    subset = feeds.our_subset(arguments.data, photos, folder)
    plain = feeds.plain_loader(photos, True, arguments.workers, device)
    mean = std = torch.full((3, 1, 1), 0.5, device=device)
    print(f"{len(photos)} photos, to normalised float batches on the {device.type}.")

    def ours() -> None:
        epoch = next(epochs)
        groups = subset.epoch(0, epoch, feeds.BATCH)
        for batch in subset.augmented(groups, feeds.DVC, 0, epoch, device):
            batch.to(device).images.sub_(mean).div_(std)

    def baseline() -> None:
        for images, _ in plain:
            images.to(device, non_blocking=True)

    def decoding_alone() -> None:
        shards = subset.shards["base"]
        deque(ordered_map(lambda e: decode(shards[e.sample.id]).size, subset.examples), 0)

    rates = harness.race(
        arguments, len(photos), ours=ours, baseline=baseline, decoding=decoding_alone
    )
    limit = {"decoding_alone_images_per_second": round(max(rates["decoding"]))}
    result = harness.compare(rates["ours"], rates["baseline"]) | limit
    harness.finish(arguments, result | host_ratio(arguments, subset))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
