"""The table of views, which are the image transforms that regimes can mix."""

from typing import NamedTuple


class ViewKind(NamedTuple):
    maker: str  # The view's class, relative to `shapebias.training.regimes.views`.
    title: str  # The report's methods section shows this.
    needs_paintings: bool = False


VIEWS = {
    "photo": ViewKind("basic:View", "unchanged"),
    "greyscale": ViewKind("basic:Greyscale", "in greyscale"),
    "color_jitter": ViewKind(
        "basic:ColorJitter",
        "with colour jitter (torchvision's ColorJitter(0.4, 0.4, 0.4, 0.1), then greyscale with a "
        "probability of 0.1)",
    ),
    "trivial_augment": ViewKind(
        "basic:TrivialAugment", "with TrivialAugment (Müller and Hutter, 2021)"
    ),
    "randconv": ViewKind(
        "basic:RandomConvolution", "through a random convolution (Xu et al., 2021)"
    ),
    "stylized": ViewKind("basic:Stylized", "stylized", needs_paintings=True),
    "outline": ViewKind("drawings:Outline", "as outlines"),
    "flat_colour": ViewKind("drawings:FlatColour", "in flat colours"),
}
