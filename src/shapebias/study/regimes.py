"""The regimes, as far as the grid needs them. Their losses are in `training.objectives`."""

from dataclasses import dataclass

BASE, STYLIZED = DOMAINS = ("base", "stylized")


@dataclass(frozen=True)
class Regime:
    title: str
    domains: tuple[str, ...]  # trained and validated on
    adversarial: bool = False


REGIMES = {
    "base": Regime("Base", (BASE,)),
    "stylized": Regime("Stylized", (STYLIZED,)),
    "mixed": Regime("Mixed", DOMAINS),
    "dann": Regime("DANN", DOMAINS, adversarial=True),
}
