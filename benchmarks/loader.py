"""Compare the speed of our data loader with torchvision's PIL transforms in a DataLoader.

Both apply the paper's augmentation for Dogs vs. Cats.
"""

import tempfile
from collections import deque
from itertools import count
from pathlib import Path

import harness
import torch
import training_data

from shapebias.common.parallel import ordered_map
from shapebias.data.io.images import decode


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
    harness.finish(arguments, harness.compare(speeds["ours"], speeds["baseline"]) | limit)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
