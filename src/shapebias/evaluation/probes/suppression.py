"""The probe `suppression`, which removes an image's shape, texture or colour."""

from functools import partial
from itertools import pairwise

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageEnhance

from shapebias.evaluation.probes.measures import Measures, Predictions
from shapebias.evaluation.probes.probe import Probe
from shapebias.evaluation.probes.smoothing import smooth
from shapebias.evaluation.probes.stimuli import CLEAN, Checks


def shuffle_patches(grid: int, image: Image.Image, random: Generator) -> Image.Image:
    """Cut an image into `grid` x `grid` patches, and shuffle them so that none stays in place."""
    side = image.width // grid
    edges = list(pairwise(range(0, side * grid + 1, side)))
    boxes = [(left, top, right, bottom) for top, bottom in edges for left, right in edges]
    order = random.permutation(len(boxes))
    shuffled = image.copy()
    for source, target in zip(order, np.roll(order, 1), strict=True):
        shuffled.paste(image.crop(boxes[source]), boxes[target])
    return shuffled


def remove_texture(percent: int, image: Image.Image, _: Generator) -> Image.Image:
    """Smooth away the detail that is finer than this percentage of the image's side."""
    sigma = image.width * percent / 100
    return Image.fromarray(smooth(np.asarray(image), sigma, passes=4, edge=9))


def desaturate(percent: int, image: Image.Image, _: Generator) -> Image.Image:
    return ImageEnhance.Color(image).enhance(1 - percent / 100)


class Suppression(Probe):
    title = "Cue suppression"
    explanation = (
        "Patch shuffle breaks shape, smoothing removes texture, and greyscale removes colour. "
        "The less of its accuracy above chance a model keeps, the more it relies on that cue."
    )
    caption = "Accuracy above chance that is kept when a cue is suppressed"
    method = "shuffled patches, smoothed texture and removed colour"
    edits = {
        CLEAN: lambda image, _: image,
        **{f"patch shuffle {n}x{n}": partial(shuffle_patches, n) for n in (2, 4, 8)},
        **{f"smoothing {n}%": partial(remove_texture, n) for n in (1, 2, 4)},
        **{f"greyscale {n}%": partial(desaturate, n) for n in (50, 75, 100)},
    }

    def measures(self, predictions: Predictions, checks: Checks) -> Measures:
        edited = (name for name in predictions.conditions if name != CLEAN)
        kept = {(name, "kept"): predictions.kept(name) for name in edited}
        return {(CLEAN, "accuracy"): predictions.accuracy(CLEAN), **kept}
