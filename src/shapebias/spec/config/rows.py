"""The rows of a study: regimes, the user's own, and variants of them."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple, Self

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from shapebias.spec.config.datasets import Augmentation
from shapebias.spec.config.fields import (
    Section,
    overrides,
)
from shapebias.spec.config.sections import Grid, Styles, Train
from shapebias.spec.registry.regimes import GIVEN, KINDS, REGIMES, STYLIZED, RegimeKind
from shapebias.spec.registry.views import VIEWS

StylesOverrides = overrides(
    Styles, without=("path", "render", "shard_size", "max_rejected", "test")
)
AugmentationOverrides = overrides(Augmentation)
GridOverrides = overrides(Grid, without=("datasets", "models", "regimes", "seeds"))
TrainOverrides = overrides(Train, without=("image_size", "framing", "device"))


def _file_and_class(place: str) -> str:
    if not re.fullmatch(r".+\.py:\w+", place):
        raise ValueError("should name a file and a class in it, as in my_regime.py:MyRegime")
    return place


class Variant(Section):
    regime: str
    styles: StylesOverrides = StylesOverrides()  # type: ignore[valid-type]
    augmentation: AugmentationOverrides = AugmentationOverrides()  # type: ignore[valid-type]
    grid: GridOverrides = GridOverrides()  # type: ignore[valid-type]
    train: TrainOverrides = TrainOverrides()  # type: ignore[valid-type]

    @model_validator(mode="after")
    def _no_idle_override(self) -> Self:
        """It would give a row that differs in name only."""
        if method := REGIMES.get(self.regime):
            given = self.model_dump(exclude_none=True, exclude={"regime"})
            needs = {
                "styles": STYLIZED in method.domains or method.online,
                "styles.alpha": not method.online,
            }
            needs |= dict.fromkeys(
                ("grid.dann_lambda", "train.dann_head", "train.dann_ramp"), method.adversarial
            )
            needs |= dict.fromkeys(("train.online_share", "train.online_alpha"), method.online)
            needs |= dict.fromkeys(("train.views", "train.anchor"), bool(method.views))
            if any(VIEWS[name].needs_paintings for name in given["train"].get("views", ())):
                needs |= {"styles": True, "styles.alpha": False, "train.online_alpha": True}
            for section, key in ((name, key) for name in given for key in given[name]):
                if not (needs.get(section, True) and needs.get(f"{section}.{key}", True)):
                    hint = "; set train.online_alpha" if method.online and key == "alpha" else ""
                    raise ValueError(
                        f"sets {section}.{key}, which {self.regime} does not use{hint}"
                    )
        return self


class OwnRegime(Section):
    model_config = ConfigDict(serialize_by_alias=True)

    place: Annotated[str, AfterValidator(_file_and_class)] = Field(alias="class")


def _shares(parts: Mapping[str, float]) -> tuple[tuple[str, float], ...]:
    return tuple((name, round(parts[name] / sum(parts.values()), 9)) for name in sorted(parts))


def training_with(regime: str, views: tuple[tuple[str, float], ...] | None) -> str:
    """Return a regime's words for captions, or else those for the views that replaced its own."""
    kind = KINDS[regime]
    if not (views and kind.views) or views == _shares(kind.views):
        return kind.training
    shares = (f"{100 * share:.3g}% {VIEWS[name].title}" for name, share in views)
    return f"training on photos that were shown {', '.join(shares)}"


class GridRow(NamedTuple):
    """A regime, a variant or a given model, with what it overrides laid over the study's values."""

    regime: str
    title: str
    builds_on: str | None
    styles: Styles
    augmentation: dict[str, Any]
    grid: Grid
    train: Train

    @property
    def method(self) -> RegimeKind:
        return KINDS[self.regime]

    @property
    def views(self) -> tuple[tuple[str, float], ...] | None:
        """With shares that add up to 1, in an order that does not depend on the study file's."""
        if not self.method.views:
            return None
        return _shares(self.train.views or self.method.views)

    @property
    def training(self) -> str:
        """How the row trains, for captions."""
        return training_with(self.regime, self.views)

    @property
    def stylizes_online(self) -> bool:
        return self.method.online or any(
            VIEWS[name].needs_paintings for name, _ in self.views or ()
        )

    @property
    def needs_paintings(self) -> bool:
        validates = self.regime != GIVEN and self.train.validate_on in (STYLIZED, "both")
        return validates or self.stylizes_online or STYLIZED in self.method.domains
