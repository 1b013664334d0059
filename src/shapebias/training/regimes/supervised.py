"""The regimes with plain cross-entropy, which differ only in their images."""

from shapebias.spec.registry.regimes import BASE, KINDS, STYLIZED
from shapebias.spec.specs import RunSpec
from shapebias.training.regimes.regime import Regime


class Base(Regime):
    title, caption = "Base", "training on the original images"

    @classmethod
    def methods_text(cls, spec: RunSpec) -> list[str]:
        names = {BASE: "the original images", STYLIZED: "stylized images"}
        return [f"trained on {' and '.join(names[name] for name in KINDS[spec.regime].domains)}"]


class Stylized(Base):
    title, caption = "Stylized", "training on stylized images"


class Mixed(Base):
    title, caption = "Mixed", "mixed training"


class Given(Regime):
    """Only a caption, since a given model is never trained."""

    caption = "no training, for a model that was given"
