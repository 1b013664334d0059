"""Edits of a square image that leave only one cue, such as its shape.

No network is involved, so the results favour no architecture. Lengths are fractions of the image's
side. As in Heinert et al. (2025), smoothing isolates the shape, and shuffling small irregular
patches (Voronoi cells) isolates the texture.
"""

from itertools import chain
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from shapebias.common.hashing import derive_seed
from shapebias.common.progress import track
from shapebias.data.splits.partition import Sample
from shapebias.data.transforms.tensors import tensor_map
from shapebias.evaluation.probes.cues.backgrounds import Backgrounds, swapped
from shapebias.evaluation.probes.probe import ProbeInputs
from shapebias.evaluation.probes.smoothing import CPU, blur, mirrored, smooth
from shapebias.evaluation.probes.stimuli import ALONE, CLEAN, SAME_CLASS, SWAPPED, Stimuli, Stimulus

SMOOTHING = 0.025  # Anything coarser counts as shape. At 0.015, a giraffe would keep its patches.
DETAIL = 0.015  # Anything finer counts as detail.
SMOOTHING_OF_PATTERNS = 0.04
# An image is a regular pattern if its 20 strongest frequencies, among those of at least 7 cycles
# per side, hold over a quarter of its gradient's power.
PATTERN_WAVES, PATTERN_SHARE, SLOWEST_PATTERN = 20, 0.25, 7
EDGE = 10  # Smoothing hardly mixes grey levels that differ by more than this.
CELLS = 48
CELL_REACH = 0.25  # Cells come from within this distance of the centre, where objects usually are.

Pixels = NDArray[Any]


def single_cue_images(inputs: ProbeInputs) -> Stimuli:
    """Yield each test image unchanged, with each cue alone, and on new backgrounds.

    The shape stands on the background of a random class, which therefore cannot give it away.
    """
    backgrounds = Backgrounds(inputs)

    def versions(sample: Sample) -> list[tuple[Stimulus, Image.Image]]:
        image, seed, own = inputs.framed(sample), seed_of(inputs, sample), backgrounds.of(sample)
        shape = shape_alone(backgrounds.uninformative(sample, own), inputs.device)
        alone = (shape, texture_alone(image, seed), colour_alone(image, seed), own.background)
        conditions = zip((CLEAN, *ALONE.values()), (image, *alone), strict=True)
        made = [(inputs.stimulus(sample, name), version) for name, version in conditions]
        other, same, _ = backgrounds.donors[sample]
        # Both rows name the other class, since the second is the control for the first.
        return made + [
            (inputs.stimulus(sample, name, other), swapped(image, own, backgrounds.of(donor)))
            for name, donor in ((SWAPPED, other), (SAME_CLASS, same))
        ]

    made = tensor_map(versions, inputs.samples)
    return chain.from_iterable(track(made, len(inputs.samples), "Showing each cue alone"))


def seed_of(inputs: ProbeInputs, sample: Sample) -> int:
    return derive_seed(inputs.seed, "cues", sample.id)


def shape_alone(image: Image.Image, device: torch.device = CPU) -> Image.Image:
    """Return a grey version of an image, with sharp outlines and the texture smoothed away."""
    grey = np.asarray(image.convert("L"))
    smoothed = smooth(grey, SMOOTHING * len(grey), passes=4, edge=EDGE, device=device)
    if _is_mostly_pattern(smoothed):  # Bold stripes, for example, survive the finer smoothing.
        sigma = SMOOTHING_OF_PATTERNS * len(grey)
        smoothed = smooth(grey, sigma, passes=3, edge=EDGE, device=device)
    return Image.fromarray(smoothed).convert("RGB")


def texture_alone(image: Image.Image, seed: int) -> Image.Image:
    return Image.fromarray(_mosaic(np.asarray(image.convert("L")), seed)).convert("RGB")


def regular_pattern(image: Image.Image, seed: int) -> Image.Image:
    """Return a mosaic of an image's regular pattern, such as stripes, as detail on middle grey.

    An image without one gives plain grey, because its patches would show parts such as eyes.
    """
    grey = np.asarray(image.convert("L"), np.float32)
    if not _is_mostly_pattern(grey):
        return Image.new("RGB", image.size, (128, 128, 128))
    detail = grey - blur(torch.tensor(grey), DETAIL * len(grey)).numpy()
    cells = _mosaic((128 + detail).clip(0, 255).round().astype(np.uint8), seed)
    return Image.fromarray(cells).convert("RGB")


def colour_alone(image: Image.Image, seed: int) -> Image.Image:
    pixels = np.asarray(image)
    shuffled = np.random.default_rng(seed).permutation(pixels.reshape(-1, 3))
    return Image.fromarray(shuffled.reshape(pixels.shape))


def _is_mostly_pattern(grey: Pixels) -> bool:
    side = len(grey)
    cycles = side * np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side))
    # Without a window, the borders would add false frequencies.
    window = np.outer(*[np.hanning(side)] * 2)
    power = np.abs(np.fft.rfft2((grey.astype(np.float32) - grey.mean()) * window) * cycles) ** 2
    strongest = np.sort(power[cycles >= SLOWEST_PATTERN])[-PATTERN_WAVES:]
    return bool(strongest.sum() > PATTERN_SHARE * power.sum())


def _mosaic(pixels: Pixels, seed: int) -> Pixels:
    """Return a mosaic of irregular patches, copied from random places near the image's centre."""
    side, random = len(pixels), np.random.default_rng(seed)
    centres = random.uniform(0, side, (CELLS, 2)).astype(np.float32)
    sources = side * random.uniform(0.5 - CELL_REACH, 0.5 + CELL_REACH, (CELLS, 2))
    across = np.arange(side, dtype=np.float32)
    down, right = ((across[:, None] - centres[:, axis]) ** 2 for axis in (0, 1))
    shifts = (sources - centres).round().astype(int)[(down[:, None] + right).argmin(axis=2)]
    rows, columns = mirrored(np.indices((side, side)) + shifts.transpose(2, 0, 1), side)
    return np.asarray(pixels[rows, columns])
