"""The measurements of `shapebias doctor`: training speed, and whether each optimisation works."""

import logging
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageFilter

from shapebias.common.hardware.devices import describe_device
from shapebias.data.io.images import encode
from shapebias.data.io.shards import Shards, write_shard
from shapebias.data.loading.batches import Example, Subset
from shapebias.data.loading.loader import BatchLoader
from shapebias.data.splits.partition import Sample
from shapebias.data.transforms.framing import Framing
from shapebias.models.classifier import pretrained
from shapebias.spec import specs
from shapebias.spec.config.sections import Speed
from shapebias.spec.constants import DEVICE, HOST, STREAM
from shapebias.spec.registry.regimes import BASE
from shapebias.training.checkpoints import Checkpoints
from shapebias.training.cuda_graphs import REPLAYED
from shapebias.training.loop import Trainer
from shapebias.training.stopping import StopRequest

IMAGE_SIZE = (500, 375)
AUGMENTATION = specs.AugmentationSpec(
    color_jitter=0.25, rotation=45, min_crop=0.33, plain_crop=True
)

log = logging.getLogger(__name__)


def trial_spec(architecture: str, size: int, batch_size: int, precision: str) -> specs.RunSpec:
    """Return the spec of a short run from random weights, for timing a machine."""
    return specs.RunSpec(
        photos=specs.PackSpec(source=specs.Source(kind="folder", id="trial"), version=0),
        stylized=None,
        split=specs.SplitSpec(seed=0, mode="plain", group_pattern=None),
        model=specs.WeightsSpec(architecture=architecture, source="random"),
        regime=BASE,
        setting=specs.Setting(
            classifier_rate=1e-4, backbone_rate=1e-4, weight_decay=1e-4, gamma=1, dann_lambda=None
        ),
        augmentation=AUGMENTATION,
        image_size=size,
        batch_size=batch_size,
        max_epochs=3,
        patience=3,
        milestones=(),
        seed=0,
        version=0,
        precision=precision,
    )


def _synthetic_images(count: int, size: int, folder: Path) -> Subset:
    """Return random images that take about as long to decode as photographs."""
    random, encoded = np.random.default_rng(0), []
    for _ in range(16):
        coarse = Image.fromarray(random.integers(0, 256, (12, 16, 3), np.uint8)).resize(IMAGE_SIZE)
        grain = Image.fromarray(random.integers(0, 256, (*IMAGE_SIZE[::-1], 3), np.uint8))
        encoded.append(encode(Image.blend(coarse, grain.filter(ImageFilter.SMOOTH), 0.1), "jpeg"))
    write_shard(folder / "photos.arrow", ((str(n), encoded[n % 16]) for n in range(count)))
    samples = (Sample(str(n), "", str(n % 2), "", "", "", "", *IMAGE_SIZE) for n in range(count))
    examples = [Example(BASE, sample) for sample in samples]
    return Subset(examples, ["0", "1"], {BASE: Shards([folder])}, Framing(size))


def checkup(
    spec: specs.RunSpec, batches: int, device: torch.device, folder: Path
) -> dict[str, Any]:
    """Return the speed over whole epochs, that of the steps alone (`limit`), and any faults."""
    count = batches * spec.batch_size
    train = _synthetic_images(count, spec.image_size, folder)
    val = replace(train, examples=train.examples[: count // 4])

    def timed(speed: Speed, name: str) -> tuple[Trainer, float]:
        log.info("Timing the %s training code", name)
        model = pretrained(spec.model.architecture, None, 2, 0).resized(spec.image_size)
        trainer = Trainer(spec, model, train, val, device, speed=speed)
        checkpoints = Checkpoints(folder / name)
        warm_up = trainer.fit(checkpoints, StopRequest(), until=1).seconds
        progress = trainer.fit(checkpoints, StopRequest())
        return trainer, round((progress.images - count) / (progress.seconds - warm_up), 1)

    checks = {}
    for place in (DEVICE, HOST):
        loader = BatchLoader(spec, val, val, device, place)
        checks[f"whole batches from the {place}"] = None if loader.place == place else loader.reason
    trainer, ours = timed(Speed(), "usual")
    is_gpu, plain = device.type == "cuda", Speed(keep_images=STREAM, replay_steps=False)
    if is_gpu:
        runner = trainer.runner
        checks["replayed steps"] = None if runner.kind == REPLAYED else runner.reason
    batch = next(trainer.loader.training([train.examples[: spec.batch_size]], 1)).to(device)
    trainer.model.train()

    started = time.perf_counter()
    for _ in range(batches):
        trainer._step(batch)
    torch.ones(1, device=device).item()  # Reading a value waits for the device to finish.
    limit = round(count / (time.perf_counter() - started), 1)
    return {
        "device": describe_device(device),
        "model": spec.model.architecture,
        "size": spec.image_size,
        "precision": spec.precision,
        "faults": checks,
        "images_per_second": ours,
        "limit": limit,
        "plain": timed(plain, "plain")[1] if is_gpu else ours,
    }
