"""The regimes, as far as the grid needs them. What each does is in `training`."""

from dataclasses import dataclass

BASE, STYLIZED = DOMAINS = ("base", "stylized")
CROPPED = "cropped"  # a test set: the photos, framed as their stylized versions are


@dataclass(frozen=True)
class RegimeKind:
    title: str
    training: str  # for captions
    domains: tuple[str, ...]  # whose shards it trains on, and by default validates on
    objective: str = "dann:Objective"  # its class, in a module of `shapebias.training`
    adversarial: bool = False  # has a lambda
    online: bool = False  # needs the stylizer and the style bank
    builds_on: str | None = None  # the regime that its table shows differences from
    # The defaults of the `train:` keys of these names, for a regime that mixes views.
    views: dict[str, float] | None = None
    anchor: float = 0
    average_weights: bool = False


def _baseline(title: str, training: str, **views: float) -> RegimeKind:
    return RegimeKind(title, training, (BASE,), "view_mix:ViewMix", views=views)


REGIMES = {
    "base": RegimeKind("Base", "training on photos", (BASE,)),
    "stylized": RegimeKind("Stylized", "training on stylized photos", (STYLIZED,)),
    "mixed": RegimeKind("Mixed", "mixed training", DOMAINS),
    "dann": RegimeKind(
        "DANN",
        "domain-adversarial training",
        DOMAINS,
        "dann:DomainAdversary",
        adversarial=True,
        builds_on="mixed",
    ),
    "online": RegimeKind(
        "Online",
        "stylizing during training",
        (BASE,),
        "online:Online",
        online=True,
        builds_on="dann",
    ),
    "online_dann": RegimeKind(
        "Online DANN",
        "domain-adversarial training with online stylization",
        (BASE,),
        "online:OnlineAdversary",
        adversarial=True,
        online=True,
        builds_on="dann",
    ),
    "mixstyle": RegimeKind("MixStyle", "training with MixStyle", (BASE,), "mixstyle:MixStyle"),
    "shape": RegimeKind(
        "Shape",
        "training on photos, outlines, flat colours and random convolutions",
        (BASE,),
        "view_mix:ViewMix",
        views={"photo": 0.35, "outline": 0.25, "flat_colour": 0.2, "randconv": 0.2},
        anchor=5,
        average_weights=True,
    ),
    "greyscale": _baseline("Greyscale", "training partly in greyscale", sample=1, greyscale=1),
    "trivial_augment": _baseline(
        "TrivialAugment", "training with TrivialAugment", trivial_augment=1
    ),
    "randconv": _baseline("RandConv", "training with random convolutions", sample=1, randconv=1),
    "outline": _baseline("Outline", "training partly on outlines", sample=1, outline=1),
}
# The row of a model that the user brought. It is evaluated, and never trained.
GIVEN = "given"
NO_TRAINING = RegimeKind("Given", "no training, for a model that was given", (BASE,))
# The row of a regime from the user's own file.
OWN = "own"
OWN_KIND = RegimeKind("Own", "training with a regime of our own", (BASE,), "regime:OwnRegime")
KINDS = REGIMES | {GIVEN: NO_TRAINING, OWN: OWN_KIND}  # users name only those in REGIMES
# Studies may already have variants with the names of later regimes, and keep them.
FIRST_REGIMES = ("base", "stylized", "mixed", "dann", "online", "online_dann", "mixstyle")
