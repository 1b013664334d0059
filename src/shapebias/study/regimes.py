"""The regimes, as far as the grid needs them. Their losses are in `training.objectives`."""

from dataclasses import dataclass

BASE, STYLIZED = DOMAINS = ("base", "stylized")


@dataclass(frozen=True)
class Regime:
    title: str
    training: str  # for captions
    domains: tuple[str, ...]  # trained and validated on
    adversarial: bool = False
    builds_on: str | None = None  # the regime that its table shows differences from


REGIMES = {
    "base": Regime("Base", "training on photos", (BASE,)),
    "stylized": Regime("Stylized", "training on stylized photos", (STYLIZED,)),
    "mixed": Regime("Mixed", "mixed training", DOMAINS),
    "dann": Regime(
        "DANN", "domain-adversarial training", DOMAINS, adversarial=True, builds_on="mixed"
    ),
}
