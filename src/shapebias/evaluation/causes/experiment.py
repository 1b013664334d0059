"""Scores a model on images from which a difference between two sites was removed, or was added.

A shifted set is one from another site. Each way in which it differs from the source is *undone* on
its own images, if they have labels, and *applied* to the source's test images.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd
import torch
from torch import Tensor

from shapebias.common.hardware.devices import inference_batch_size
from shapebias.common.hashing import derive_seed
from shapebias.data.io.images import encode
from shapebias.data.sampling import one_per_group
from shapebias.data.shortcuts.shifts import ESTIMATE_IMAGES, estimate_shift
from shapebias.data.splits.partition import Sample
from shapebias.data.transforms.edits import Edit
from shapebias.data.transforms.framing import Framing
from shapebias.data.transforms.tensors import stack, tensor_map, to_images, to_unit
from shapebias.evaluation.assumptions import Load
from shapebias.evaluation.causes.evidence import (
    APPLIED,
    COLOUR,
    MOST_IMAGES,
    SCALE,
    SHARPNESS,
    TOGETHER,
    UNDONE,
    UNEDITED,
)

SHOWN = 4

Predictor = Callable[[Tensor], Sequence[str]]  # from RGB images in 0..1 to class names


class Drawn:
    """A random draw from a set of images, framed for one model."""

    def __init__(
        self, samples: Sequence[Sample], load: Load, framing: Framing, most: int = MOST_IMAGES
    ) -> None:
        # The order must not depend on paths, which can hold labels.
        shuffled = sorted(samples, key=lambda sample: derive_seed("causes", sample.sha256))
        self.samples = shuffled[: min(most, MOST_IMAGES)]
        self.shape, by_path = framing.shape, load(self.samples)
        files = [by_path[sample.path] for sample in self.samples]
        double = replace(framing, size=2 * framing.size, width=framing.width and 2 * framing.width)
        self.pixels = stack(tensor_map(framing, files))
        self.larger = stack(tensor_map(double, files))  # A zoom into `pixels` would blur them too.

    def for_estimate(self) -> Tensor:
        """Return independent images, as frames of one video would make chance look like a shift."""
        unlabelled = [sample._replace(label="") for sample in self.samples]
        kept = set(one_per_group(unlabelled))
        return self.larger[[n for n, s in enumerate(unlabelled) if s in kept][:ESTIMATE_IMAGES]]

    def edited(self, edit: Edit, places: Sequence[int], device: torch.device) -> Tensor:
        pixels = self.larger if edit.zoom > 1 else self.pixels
        return edit.to(device)(to_unit(pixels[list(places)], device), self.shape).clamp(0, 1)

    @torch.no_grad()
    def predictions(self, predict: Predictor, edit: Edit, device: torch.device) -> pd.DataFrame:
        predicted: list[str] = []
        for places in torch.arange(len(self.samples)).split(inference_batch_size(device)):
            predicted += predict(self.edited(edit, places.tolist(), device))
        rows = [(sample.path, sample.label, sample.cluster) for sample in self.samples]
        return pd.DataFrame(rows, columns=["path", "label", "unit"]).assign(predicted=predicted)


class Trial(NamedTuple):
    differences: dict[str, Any]  # the estimated sizes, for `explain`
    predictions: pd.DataFrame  # a row for each image, `direction` and `edit`
    pictures: dict[str, bytes]  # JPEG strips of a few images: source, shifted, applied, undone


class Experiment:
    """Tests one model. Its predictions on the unedited source serve for every shifted set."""

    def __init__(self, predict: Predictor, source: Drawn, device: torch.device) -> None:
        self.predict, self.source, self.device = predict, source, device

    @cached_property
    def unedited(self) -> pd.DataFrame:
        return self.source.predictions(self.predict, Edit(), self.device)

    def on(self, shifted: Drawn) -> Trial:
        source = self.source
        edit, is_whole = estimate_shift(source.for_estimate(), shifted.for_estimate(), source.shape)
        tables = [self.unedited.assign(direction=APPLIED, edit=UNEDITED)]
        tests = [(source, APPLIED, name, part) for name, part in _parts(edit).items()]
        if all(sample.label for sample in shifted.samples):
            parts = {UNEDITED: Edit(), **_parts(edit.inverse())}
            tests += [(shifted, UNDONE, name, part) for name, part in parts.items()]
        for drawn, direction, name, part in tests:
            table = drawn.predictions(self.predict, part, self.device)
            tables.append(table.assign(direction=direction, edit=name))
        differences = {SCALE: edit.zoom, SHARPNESS: edit.coarseness, "is_whole": is_whole}
        differences |= self._colour_change(edit)
        return Trial(differences, pd.concat(tables), self._pictures(shifted, edit))

    def _colour_change(self, edit: Edit) -> dict[str, Any]:
        """Return how far the colour map moves a pixel on average, and the mean RGB, in 0..255."""
        before = self.source.pixels[:ESTIMATE_IMAGES, :, ::4, ::4] / 255
        after = Edit(colours=edit.colours)(before)
        means = [(255 * x.mean(dim=(0, 2, 3))).round().int().tolist() for x in (before, after)]
        return {COLOUR: round(255 * float((after - before).abs().mean()), 1), "mean_rgb": means}

    def _pictures(self, shifted: Drawn, edit: Edit) -> dict[str, bytes]:
        # Where there are labels, a column shows the same class in all strips.
        own = _by_class(self.source.samples, shifted.samples)
        places = _by_class(shifted.samples, [self.source.samples[n] for n in own])
        strips = {"source": (self.source, own, Edit()), "shifted": (shifted, places, Edit())}
        if edit.changes_images:
            strips[APPLIED] = self.source, own, edit
        if edit.inverse().changes_images:
            strips[UNDONE] = shifted, places, edit.inverse()
        pictures = {}
        for name, (drawn, chosen, change) in strips.items():
            images = drawn.edited(change, chosen, self.device)
            strip = to_images(torch.cat(list(images), dim=2)[None])[0]
            pictures[name] = encode(strip, "jpeg", quality=90)
        return pictures


def _parts(edit: Edit) -> dict[str, Edit]:
    """Return each part of an edit that changes an image, and the whole if there are several."""
    parts = {
        SCALE: Edit(zoom=edit.zoom),
        COLOUR: Edit(colours=edit.colours),
        SHARPNESS: Edit(coarseness=edit.coarseness),
    }
    parts = {name: part for name, part in parts.items() if part.changes_images}
    return {**parts, TOGETHER: edit} if len(parts) > 1 else parts


def _by_class(samples: Sequence[Sample], others: Sequence[Sample]) -> list[int]:
    """Return the places of a few samples, which take the classes of `others` in turn."""
    classes = sorted({sample.label for sample in others})
    left, chosen = list(range(len(samples))), []
    for turn in range(min(SHOWN, len(samples))):
        wanted = classes[turn % len(classes)]
        chosen.append(next((n for n in left if samples[n].label == wanted), left[0]))
        left.remove(chosen[-1])
    return chosen
