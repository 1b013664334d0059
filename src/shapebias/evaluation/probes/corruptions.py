"""The probe `corruptions`, which adds noise, blur and other defects at five severities.

Lengths are fractions of the image's side, so that a severity means the same at every size.
"""

from functools import partial

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageEnhance, ImageFilter

from shapebias.common.grouping import group_by
from shapebias.data.io.images import decode, encode
from shapebias.evaluation.probes.measures import Measures, Predictions
from shapebias.evaluation.probes.probe import Edit, Probe
from shapebias.evaluation.probes.stimuli import Checks, Stimulus


def noise(std: float, image: Image.Image, random: Generator) -> Image.Image:
    noisy = np.asarray(image) + random.normal(0, 255 * std, (image.height, image.width, 3))
    return Image.fromarray(noisy.clip(0, 255).round().astype(np.uint8))


def blur(share: float, image: Image.Image, _: Generator) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(share * image.width))


def contrast(factor: float, image: Image.Image, _: Generator) -> Image.Image:
    return ImageEnhance.Contrast(image).enhance(factor)


def pixelate(share: float, image: Image.Image, _: Generator) -> Image.Image:
    side = round(share * image.width)
    small = image.resize((side, side), Image.Resampling.BOX)
    return small.resize(image.size, Image.Resampling.NEAREST)


def jpeg(quality: float, image: Image.Image, _: Generator) -> Image.Image:
    return decode(encode(image, "jpeg", quality=int(quality)))


CORRUPTIONS: dict[str, Edit] = {
    f"{edit.__name__} {severity}": partial(edit, strength)
    for edit, strengths in (
        (noise, (0.04, 0.08, 0.12, 0.18, 0.26)),
        (blur, (0.005, 0.01, 0.015, 0.02, 0.03)),
        (contrast, (0.5, 0.35, 0.2, 0.1, 0.05)),
        (pixelate, (0.7, 0.55, 0.4, 0.3, 0.2)),
        (jpeg, (40, 25, 15, 10, 5)),
    )
    for severity, strength in enumerate(strengths, start=1)
}


class Corruptions(Probe):
    title = "Common corruptions"
    explanation = (
        "Each figure is the mean accuracy over five severities of one corruption, so higher is "
        "more robust. The corruptions are shapebias's own, and not those of ImageNet-C."
    )
    caption = "Mean top-1 under each corruption"
    method = "applied our own common corruptions at five severities"
    edits = CORRUPTIONS

    def measures(self, predictions: Predictions, checks: Checks) -> Measures:
        kinds = group_by(predictions.conditions, lambda condition: condition.rpartition(" ")[0])
        return super().measures(predictions, checks) | {
            (kind, "mean_accuracy"): predictions.mean(predictions.hits(conditions))
            for kind, conditions in (kinds | {"all": predictions.conditions}).items()
        }

    def in_gallery(self, stimulus: Stimulus) -> bool:
        return stimulus.condition.endswith(("1", "5"))

    def in_table(self, measure: str) -> bool:
        return measure != "accuracy"
