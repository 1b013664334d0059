"""The baselines for `shape`, which each add one common augmentation."""

from shapebias.training.regimes.view_mix import ViewMix


class Greyscale(ViewMix):
    title, caption = "Greyscale", "training partly in greyscale"


class TrivialAugment(ViewMix):
    title, caption = "TrivialAugment", "training with TrivialAugment"


class RandConv(ViewMix):
    title, caption = "RandConv", "training with random convolutions"


class Outline(ViewMix):
    title, caption = "Outline", "training partly on outlines"


class ColorJitter(ViewMix):
    title, caption = "Colour jitter", "training with colour jitter"
