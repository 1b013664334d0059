"""The views: ways to show a photo during training. A regime mixes them."""

from typing import NamedTuple


class ViewKind(NamedTuple):
    maker: str  # its class in `shapebias.training.views`
    title: str  # for the methods text
    needs_paintings: bool = False


VIEWS = {
    "photo": ViewKind("basic:View", "unchanged"),
    "greyscale": ViewKind("basic:Greyscale", "in greyscale"),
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
