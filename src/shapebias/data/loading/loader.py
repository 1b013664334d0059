"""Where a run's images stay between epochs: on the device, on the host, or only in their shards."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch

from shapebias.common.errors import first_line
from shapebias.common.hardware.devices import device_memory, host_memory
from shapebias.data.loading.batches import Batch, Example, Subset
from shapebias.data.loading.decoded import NATIVE, SAMPLE, SMALL, Layout
from shapebias.data.transforms import batch_augment
from shapebias.data.transforms.colour import SAMPLE_SIDE
from shapebias.data.transforms.tensors import send, tensor_map
from shapebias.spec.constants import DEVICE, HOST, STREAM
from shapebias.spec.registry.regimes import DOMAINS
from shapebias.spec.specs import RunSpec

# Of the device's and the job's memory. The rest is for the network.
DEVICE_SHARE, HOST_SHARE, VALIDATION_SHARE = 0.4, 0.5, 0.15
MOST_ERROR = 6  # an image's mean, of 255. A wrong crop or colour is several times that

log = logging.getLogger(__name__)


class Shared(NamedTuple):
    """What a run has in common with the others of its job."""

    neighbours: int  # the runs that train at once, this one too
    decoded: np.ndarray | None  # its training images, on the host


ALONE = Shared(1, None)


def choose_place(
    needed: float, wanted: str, device: torch.device, neighbours: int
) -> tuple[str, str]:
    """With the reason."""
    if wanted != "auto":
        return wanted, "speed.keep_images says so"
    if device.type == "cpu":
        return STREAM, "a CPU is faster on one image at a time"
    budgets = {
        DEVICE: DEVICE_SHARE * device_memory(device) / neighbours,
        HOST: HOST_SHARE * host_memory() / neighbours,
    }
    place = next((name for name, budget in budgets.items() if needed <= budget), STREAM)
    return place, (
        f"they take {needed / 1e9:.1f} GB, with {budgets[DEVICE] / 1e9:.1f} to spare on the device "
        f"and {budgets[HOST] / 1e9:.1f} on the host"
    )


class BatchLoader:
    def __init__(
        self,
        spec: RunSpec,
        train: Subset,
        val: Subset,
        device: torch.device,
        wanted: str = "auto",
        shared: Shared = ALONE,
    ) -> None:
        neighbours, decoded = shared
        self.spec, self.train, self.val, self.device = spec, train, val, device
        self.layout = Layout(train, spec.augmentation)
        self._targets = np.array(
            [(train.label(e), DOMAINS.index(e.domain)) for e in train.examples]
        ).T
        self.place, self.reason = choose_place(self.layout.bytes, wanted, device, neighbours)
        if (self.place, wanted) == (STREAM, "auto") and decoded is not None:
            self.place, self.reason = HOST, "the runs of this job share them"
        if self.place != STREAM and (problem := self._decode_and_prove(decoded)):
            self.place, self.reason, self.pixels = STREAM, problem, torch.empty(0)
        log.info("Training images: %s, as %s", self.place, self.reason)
        needed = 3 * val.size**2 * len(val.examples)
        self._keeps_val = (
            wanted != STREAM and needed < VALIDATION_SHARE * host_memory() / neighbours
        )
        self._val_batches: list[Batch] = []

    def _decode_and_prove(self, decoded: np.ndarray | None) -> str | None:
        """Why this path cannot be trusted, if it fails against the plain one."""
        try:
            self.pixels = self._decode(decoded)
            group = self.train.epoch(self.spec.seed, 1, self.spec.batch_size)[:1]
            ours, plain = (
                next(path(group, 1)).to(self.device).images
                for path in (self._gathered, self._streamed)
            )
            error = 255 * (ours - plain).abs().mean(dim=(1, 2, 3)).max().item()
        except Exception as failure:  # whatever the device cannot do, the plain path is still there
            return f"augmenting whole batches failed: {first_line(failure)}"
        return None if error < MOST_ERROR else f"whole batches were off by {error:.1f} of 255"

    def _decode(self, decoded: np.ndarray | None) -> torch.Tensor:
        if decoded is not None or self.place == HOST:
            on_host = torch.from_numpy(self.layout.on_host() if decoded is None else decoded)
            return on_host if self.place == HOST else on_host.to(self.device)
        pixels = torch.empty((self.layout.pixels, 3), dtype=torch.uint8, device=self.device)
        for place, part in self.layout.decode():
            pixels[place] = torch.from_numpy(part)
        return pixels

    def training(self, groups: Sequence[Sequence[Example]], epoch: int) -> Iterator[Batch]:
        return (self._streamed if self.place == STREAM else self._gathered)(groups, epoch)

    def validation(self) -> Iterable[Batch]:
        """They never change, so they are resized once."""
        batches = islice(
            self.val.in_order(self.spec.batch_size, self.device), self.spec.max_batches
        )
        if not self._keeps_val:
            return batches
        self._val_batches = self._val_batches or list(batches)
        return self._val_batches

    def _streamed(self, groups: Sequence[Sequence[Example]], epoch: int) -> Iterator[Batch]:
        spec = self.spec
        return self.train.augmented(groups, spec.augmentation, spec.seed, epoch, self.device)

    def _gathered(self, groups: Sequence[Sequence[Example]], epoch: int) -> Iterator[Batch]:
        each = tensor_map if self.place == HOST else map  # threads pay only for copying pixels
        for batch, parameters in each(lambda group: self.draw(group, epoch), groups):
            pixels = batch.images.to(self.device, non_blocking=True)
            yield batch._replace(
                images=batch_augment.augment_batch(pixels, parameters, self.train.size)
            )

    def draw(
        self, group: Sequence[Example], epoch: int
    ) -> tuple[Batch, batch_augment.AugmentationParameters]:
        """The host's work for a batch, which has raw pixels in place of its images."""
        spec, train, layout = self.spec, self.train, self.layout
        choices = batch_augment.table_of(train.choices(group, spec.augmentation, spec.seed, epoch))
        places = np.fromiter(map(train.places.__getitem__, group), int, len(group))
        kinds = np.where(choices[:, batch_augment.IS_NATIVE], NATIVE, SMALL)
        starts, shapes = layout.starts[places, kinds], layout.shapes[places, kinds]
        copies = np.column_stack([starts, shapes, layout.starts[places, SAMPLE]])
        pixels, copies = self._pinned(copies) if self.place == HOST else (self.pixels, copies)
        labels, domains = send(self._targets.take(places, axis=1), self.device)
        batch = Batch(pixels, labels, domains, places=torch.from_numpy(places))
        return batch, batch_augment.draw_parameters(copies, choices, self.device)

    def _pinned(self, copies: np.ndarray) -> tuple[torch.Tensor, np.ndarray]:
        """Only one batch's pixels, ready to be sent, and their places there."""
        areas = np.column_stack([copies[:, 1] * copies[:, 2], [SAMPLE_SIDE**2] * len(copies)])
        pieces = zip(copies[:, [0, 3]].flat, areas.flat, strict=True)
        pinned = self.device.type == "cuda"
        pixels = torch.empty((int(areas.sum()), 3), dtype=torch.uint8, pin_memory=pinned)
        every = self.pixels.numpy()
        np.concatenate([every[start : start + area] for start, area in pieces], out=pixels.numpy())
        copies[:, [0, 3]] = areas.cumsum().reshape(areas.shape) - areas
        return pixels, copies
