"""A run's batches, from decoded images on the GPU or in RAM, or streamed: decoded in each epoch."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch

from shapebias.common.errors import first_line
from shapebias.common.hardware.devices import device_memory, host_memory
from shapebias.data.loading.batches import Batch, Example, Subset
from shapebias.data.loading.decoded import NATIVE, SMALL, THUMBNAIL, Layout
from shapebias.data.transforms import batch_augment
from shapebias.data.transforms.colour import THUMBNAIL_SIDE
from shapebias.data.transforms.tensors import send, tensor_map
from shapebias.spec.constants import DEVICE, HOST, STREAM
from shapebias.spec.specs import RunSpec

# Training images may take these shares of the GPU's memory and of the job's RAM, and validation
# images the third share of the RAM. The rest is left for the network.
DEVICE_SHARE, HOST_SHARE, VALIDATION_SHARE = 0.4, 0.5, 0.15
# Batched augmentation may differ from the per-image one by this much, as an image's mean absolute
# error on the scale 0..255. A wrong crop or colour gives several times as much.
MAX_PIXEL_ERROR = 6

log = logging.getLogger(__name__)


class Shared(NamedTuple):
    """What the runs of one job share."""

    concurrent_runs: int  # including this one
    decoded: np.ndarray | None  # the training images, in RAM


ALONE = Shared(1, None)


def choose_place(
    needed: float, wanted: str, device: torch.device, concurrent_runs: int
) -> tuple[str, str]:
    """Return where to keep the decoded training images, and the reason."""
    if wanted != "auto":
        return wanted, "speed.keep_images is set to that"
    if device.type == "cpu":
        return STREAM, "a CPU is faster on one image at a time"
    budgets = {
        DEVICE: DEVICE_SHARE * device_memory(device) / concurrent_runs,
        HOST: HOST_SHARE * host_memory() / concurrent_runs,
    }
    place = next((name for name, budget in budgets.items() if needed <= budget), STREAM)
    return place, (
        f"they take {needed / 1e9:.1f} GB, with {budgets[DEVICE] / 1e9:.1f} GB available on the "
        f"device and {budgets[HOST] / 1e9:.1f} GB on the host"
    )


class BatchLoader:
    """Augments whole batches on the device if the images fit in memory and a self-check passes."""

    def __init__(
        self,
        spec: RunSpec,
        train: Subset,
        val: Subset,
        device: torch.device,
        wanted: str = "auto",
        shared: Shared = ALONE,
    ) -> None:
        concurrent_runs, decoded = shared
        self.spec, self.train, self.val, self.device = spec, train, val, device
        self.layout = Layout(train, spec.augmentation)
        self._targets = np.array([(train.label(e), e.domain_index) for e in train.examples]).T
        self.place, self.reason = choose_place(self.layout.bytes, wanted, device, concurrent_runs)
        if (self.place, wanted) == (STREAM, "auto") and decoded is not None:
            self.place, self.reason = HOST, "the runs of this job share them"
        problem = self.place != STREAM and self._decode_and_verify(decoded)
        if problem:
            self.place, self.reason, self.pixels = STREAM, problem, torch.empty(0)
        log.info("Training images: %s, as %s", self.place, self.reason)
        needed = 3 * val.size**2 * len(val.examples)
        fits = needed < VALIDATION_SHARE * host_memory() / concurrent_runs
        self._keeps_val = fits and wanted != STREAM
        self._val_batches: list[Batch] = []

    def _decode_and_verify(self, decoded: np.ndarray | None) -> str | None:
        """Decode the images. Return why whole batches cannot be augmented, or None if they can."""
        try:
            self.pixels = self._decode(decoded)
            first_batch = self.train.epoch(self.spec.seed, 1, self.spec.batch_size)[:1]
            fast, reference = (
                next(path(first_batch, 1)).to(self.device).images
                for path in (self._from_memory, self._streamed)
            )
            error = 255 * (fast - reference).abs().mean(dim=(1, 2, 3)).max().item()
        except Exception as failure:  # After any failure, streaming is still possible.
            return f"augmenting whole batches failed: {first_line(failure)}"
        return None if error < MAX_PIXEL_ERROR else f"whole batches were off by {error:.1f} of 255"

    def _decode(self, decoded: np.ndarray | None) -> torch.Tensor:
        if decoded is not None or self.place == HOST:
            on_host = torch.from_numpy(self.layout.on_host() if decoded is None else decoded)
            return on_host if self.place == HOST else on_host.to(self.device)
        pixels = torch.empty((self.layout.pixels, 3), dtype=torch.uint8, device=self.device)
        for span, part in self.layout.decode():
            pixels[span] = torch.from_numpy(part)
        return pixels

    def training(self, batches: Sequence[Sequence[Example]], epoch: int) -> Iterator[Batch]:
        return (self._streamed if self.place == STREAM else self._from_memory)(batches, epoch)

    def validation(self) -> Iterable[Batch]:
        """Return the validation batches, which are computed only once if they fit in RAM."""
        # Pinned memory is rounded up to a power of two, so batches that are kept are not pinned.
        device = torch.device("cpu") if self._keeps_val else self.device
        batches = islice(self.val.in_order(self.spec.batch_size, device), self.spec.max_batches)
        if not self._keeps_val:
            return batches
        self._val_batches = self._val_batches or list(batches)
        return self._val_batches

    def _streamed(self, batches: Sequence[Sequence[Example]], epoch: int) -> Iterator[Batch]:
        spec = self.spec
        return self.train.augmented(batches, spec.augmentation, spec.seed, epoch, self.device)

    def _from_memory(self, batches: Sequence[Sequence[Example]], epoch: int) -> Iterator[Batch]:
        # Threads help only when pixels have to be copied on the host.
        mapper = tensor_map if self.place == HOST else map
        for batch, parameters in mapper(lambda examples: self.draw(examples, epoch), batches):
            pixels = batch.images.to(self.device, non_blocking=True)
            images = batch_augment.augment_batch(pixels, parameters, self.train.size)
            yield batch._replace(images=images)

    def draw(
        self, items: Sequence[Example], epoch: int
    ) -> tuple[Batch, batch_augment.AugmentationParameters]:
        """Return a batch whose `images` is a flat array of pixels, and how to augment it."""
        spec, train, layout = self.spec, self.train, self.layout
        choices = batch_augment.table_of(train.choices(items, spec.augmentation, spec.seed, epoch))
        positions = np.fromiter(map(train.places.__getitem__, items), int, len(items))
        kinds = np.where(choices[:, batch_augment.IS_NATIVE], NATIVE, SMALL)
        starts, shapes = layout.starts[positions, kinds], layout.shapes[positions, kinds]
        copies = np.column_stack([starts, shapes, layout.starts[positions, THUMBNAIL]])
        pixels, copies = self._pinned(copies) if self.place == HOST else (self.pixels, copies)
        labels, domains = send(self._targets.take(positions, axis=1), self.device)
        batch = Batch(pixels, labels, domains, places=torch.from_numpy(positions))
        return batch, batch_augment.draw_parameters(copies, choices, self.device)

    def _pinned(self, copies: np.ndarray) -> tuple[torch.Tensor, np.ndarray]:
        """Copy one batch's pixels to pinned memory, and return them with their new offsets."""
        areas = np.column_stack([copies[:, 1] * copies[:, 2], [THUMBNAIL_SIDE**2] * len(copies)])
        pieces = zip(copies[:, [0, 3]].flat, areas.flat, strict=True)
        pinned = self.device.type == "cuda"
        pixels = torch.empty((int(areas.sum()), 3), dtype=torch.uint8, pin_memory=pinned)
        every = self.pixels.numpy()
        np.concatenate([every[start : start + area] for start, area in pieces], out=pixels.numpy())
        copies[:, [0, 3]] = areas.cumsum().reshape(areas.shape) - areas
        return pixels, copies
